"""A request as each API takes it, with a module for each API.

The canonical form, which is built and stored, is OpenAI's chat form, except that an assistant message may hold its
event's opaque parts under "extra", a tool's result may hold files, and a file may be named by "file_url". Each API
takes only its own of those.
"""
