"""The way of a message, in order. Each step reads, decides and writes, and is safe to run twice.

receive           makes an event of what a channel has read
ingest            checks events, and commits them
resend            does so for the gateway, with only what a resent history adds to the log
choose            binds the assistant and options that the sender chose
append            places them in the log, with the facts that they give
outbox            lists the jobs that they cause
claim             leases a conversation's next turn
plan              fixes what that turn sees
focus             with the focused strategy, chooses its providers
gather            runs one branch of the fan-out
join              commits the context and the turn's next state
build             makes that context from the branches' parts
publish           puts it on the stream
respond           calls the model, and logs its reply
relay             passes that call on to its readers as it happens
own_tools         answers the model's calls of our own tools
recall_tool       is the one that searches the past
respond_external  hands the context to the application's worker instead
run_job           does the background work
deliver           is the job that sends a reply through a channel

Beside that way:

preview           goes from plan to build, and stores nothing
take_back         edits, rewinds, regenerates and cancels
revise            logs an edit or a rewind
close             ends a turn before its answer
"""
