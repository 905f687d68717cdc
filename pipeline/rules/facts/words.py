"""The vocabulary of the fact extractor."""

from prebrief.pipeline.rules.text.sentences import word_list

OCCUPATIONS = word_list("""
accountant actor actress actuary administrator admin adviser advisor agent analyst apprentice architect artist assistant
attendant attorney auditor author baker banker barber barista barrister bartender bookkeeper broker builder butcher
caregiver carer carpenter cashier ceo cfo chef chemist cleaner clerk coach composer consultant contractor cook
coordinator copywriter counsellor counselor courier cto curator dancer dentist designer detective dev developer
dietitian director dispatcher doctor driver economist editor educator engineer entrepreneur executive farmer filmmaker
firefighter florist founder co-founder freelancer gardener gp guard guide hairdresser hygienist illustrator inspector
instructor intern interpreter janitor journalist judge landlord lawyer lead lecturer librarian lifeguard machinist
manager marketer mechanic midwife nanny nurse nutritionist officer operator optometrist owner painter paralegal
paramedic pastor pharmacist physicist physio pilot planner plumber postdoc priest principal producer professor
programmer realtor receptionist recruiter reporter representative researcher roofer sailor salesman salesperson
scientist secretary soldier solicitor specialist sre student supervisor surgeon surveyor tailor teacher tester therapist
trader trainer translator tutor undergraduate vet veterinarian waiter waitress welder worker writer
""")

NOT_PLACES = word_list("""
fear hope denial peace pain poverty chaos silence harmony terror dread shame luxury squalor hell constant total sin
reality fantasy home night nights weekends moment present past bed work school college town front back scratch step
page chapter section plan option version python java rust go remote remotely full part pace time loss least minimum
meetings spreadsheets sweatpants pajamas pyjamas marketing sales management accounting hr it tears free fun money
support billing finance legal kitchen desk library table
""")

PRODUCTS = word_list("""
android ios iphone linux mac macos windows ubuntu debian arch gmail outlook slack teams notion excel vim neovim emacs
postgres postgresql mysql sqlite mongodb redis aws azure gcp kubernetes docker react vue typescript javascript github
gitlab chrome firefox spotify netflix premium pro verizon vodafone jira figma code terminal stripe paypal shopify
wordpress salesforce hubspot zendesk zoom discord telegram signal whatsapp dropbox cloudflare vercel heroku django rails
""")

NOT_NAMES = word_list("""
crazy stupid old-fashioned paranoid lazy naive tomorrow tonight asap anytime monday tuesday wednesday thursday friday
saturday sunday wrong misspelled missing incorrect irrelevant secret unknown mud sick ill hungry curious sceptical
skeptical impressed maybe german french dutch greek swiss thai welsh czech arab israeli iraqi pakistani filipino latino
latina black white muslim hindu sikh mormon batman spartacus groot aries taurus gemini virgo libra scorpio pisces ready
home busy confused lost stuck late free online offline
""")

VAGUE = word_list("""
stuff things thing idea ideas way life everything something anything nothing hearing seeing knowing getting watching
finding sharing chatting waiting bother admit point question questions moment lot bit option plan approach suggestion
answer photo pic picture energy vibe vibes passion attitude enthusiasm mondays monday former latter second third both
tonight tomorrow
""")

ANIMALS = "dog|cat|puppy|puppies|kitten|pup|rabbit|parrot|hamster|horse|turtle|tortoise|snake|bird|goldfish|guinea pig"
BREEDS = "labrador|retriever|beagle|poodle|terrier|collie|bulldog|spaniel|dachshund|husky|shepherd|corgi|pug|greyhound"
RELATIVES = "wife|husband|partner|son|daughter|kid|child|children|twin|brother|sister|sibling|boy|girl|grandchildren"
CONDITIONS = (
    "(type 1 |type 2 |)diabetes|asthma|adhd|epilepsy|arthritis|dyslexia|(celiac|coeliac) disease|hypertension|ibs|ocd"
    "|high (blood pressure|cholesterol)|migraines|crohn's disease|eczema|insomnia|tinnitus|ptsd|anxiety|depression"
    "|a (pacemaker|heart condition|bad knee|bad back|bad hip)|sleep (apnea|apnoea)"
)
LANGUAGES = (
    "english|spanish|french|german|italian|portuguese|dutch|swedish|norwegian|danish|finnish|polish|czech|russian"
    "|ukrainian|greek|turkish|arabic|hebrew|persian|farsi|hindi|urdu|bengali|tamil|chinese|mandarin|cantonese|japanese"
    "|korean|vietnamese|thai|indonesian|tagalog|swahili|romanian|hungarian|catalan|welsh|irish"
)
