"""Every word that is understood without an option: in names of columns, in cells and in files.

Unless it is said otherwise, they are normalised: in lower case, without spaces or punctuation.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _ids(text: str) -> frozenset[str]:
    return frozenset(
        stem + end for stem in text.split() for end in ("", "id", "ids", "name", "no", "number")
    )


# Whose bags they are

_PEOPLE = "patient case subject participant"
_ALSO_FEATURES = "donor person individual animal mouse rat volunteer proband subj pat"
_ENDS = (
    "id ids name no nr num number nummer code key barcode identifier uid uuid submitterid idx "
    "index ref hash pseudonym"
)
_STARTS = ("", "id", "metadata", "bcr", "study", "unique", "anon", "anonymous")
_OTHERS = "patients pid ptid mrn eid usubjid submitterid medicalrecordnumber nhsnumber"

PATIENT = frozenset(
    start + name
    for start in _STARTS
    for name in (
        *f"{_PEOPLE} {_OTHERS}".split(),
        *(a + b for a in f"{_PEOPLE} {_ALSO_FEATURES} pt".split() for b in _ENDS.split()),
    )
) - {"ptindex", "ptidx", "ptref", "patindex"}
"""The usual names for a patient's column. Some that fit the pattern are lab values."""
PERHAPS_PATIENT = frozenset(start + name for start in _STARTS for name in _ALSO_FEATURES.split())
"""Such a column may also count words, or a molecule's hydrogen donors."""
PERSON_IN_ID = "|".join(f"{_PEOPLE} {_ALSO_FEATURES} pt sub mrn".split())
ORIGIN = PERHAPS_PATIENT | _ids(
    "specimen block biopsy accession family household litter lesion exam visit encounter speaker "
    "user author study hospital paciente paziente patienten id rid sid uid uuid"
) - _words("visit visitno visitnumber visitname study studyname")
"""What several bags may come from, although the name does not end in an id."""
NO_PATIENT = re.compile(
    r"(site|cent(re|er)|hospital(?!n[ou])|clinic|institution|batch|scanner|cohort|lab|plate|well"
    r"|device|camera|stain|run|project|dataset|fold|split|class|label|category|type|grade|task)"
    r"s?(id|name|no|number|code|barcode)?$"
)
"""The end of a name whose values repeat for another reason."""
SITE = _ids("site centre center hospital clinic institution batch scanner cohort lab")
"""Covariates whose values are names, even if they are written as numbers."""
PART = re.compile(
    r"(image)?(metadata)?((well|field|fov|core|spot|roi)(id|name|no|number|position)?|imagenumber)"
)
WHOLE = re.compile(
    r"(image)?(metadata)?(assay)?(barcode|(.*(?<!tem)plate(map)?|batch|experiment|dish|chip|tma|slide|table)"
    rf"({'|'.join(_ENDS.split())})?)"
)
"""The names of a `PART`, such as a well, start anew in each of these."""

# The roles of columns. Earlier sets win: beside `slide`, `patient` is not the bag.

BAG = (
    _ids("bag"),
    _ids("slide image molecule recording document") | {"metadataimagenumber"},
    _ids("sample"),
    PATIENT,
)
FILE = _words("id name file filename path filepath imagefile imagepath")
BAG_OR_FILE = (*BAG[:2], FILE, *BAG[2:])
LABEL = (_words("label labels baglabel bagclass"), _words("class target outcome diagnosis y"))
TASK = (_ids("task"),)
GROUP = (_ids("group"), PATIENT)
INSTANCE = _ids("instance inst patch tile conformation row") | _words(
    "id index level0 indexlevel0 instanceindex instancelabel instlabel patchlabel tilelabel"
)
POSITION = (_ids("instance inst patch tile") | _words("instanceindex patchindex tileindex"),)
INSTANCE_LABEL = _words("instancelabel instlabel patchlabel tilelabel annotation")
ANY_ROLE = INSTANCE.union(*BAG, *LABEL, *TASK, *GROUP)
ID_NAME = re.compile(
    r".*([\W_](id|Id|ID)|[a-z](Id|ID)|[\W_](?i:u?uid|identifier|barcode))|(?i:id)[\W_]\D+"
)
"""For a name as it is written."""

PROFILE = re.compile(r"Metadata[\W_]|(?i:metadata[\W_](plate|well|site)|objectnumber|areashape)")
"""A table with such a column, as it is written, is CellProfiler's or pycytominer's."""

# Names as their words, in lower case, with a space before and after each.

NUMBERING = re.compile(r" (image|object|table) ?number |closest ?object ?number ")
NOT_MEASURED = re.compile(
    rf"{NUMBERING.pattern}| (meta ?data|parent|(file|path) ?name|url|md5 ?digest) \w"
    r"| (location|area ?shape (center|bounding ?box ?m\w+))( \w+)* [xyz] "
    r"|^ (image )?(group (index|number|length)|execution ?time|module ?error) "
)
"""In such a table: what numbers, places or describes an object, and does not measure it."""
NO_EVENT = re.compile(r"censored|censorship|cnsr| (alive|living|surviv(ed|or)|no ?event) |free $")
"""In a status of such a name, 1 says that there was no event."""
NEGATED = re.compile(r" (un|not ?|non ?)(censored|alive) ")
EITHER_WAY = re.compile(r"censor|cens(ure|ura|\d*) ")
"""Published tables use these names both ways."""
OF_EVENTS = re.compile(
    r" (dead|death|died|failure|(?<!no )event(?! free)) | (alive|living) status "
)
"""Beside one of these, a word of `NO_EVENT` may mean anything."""

# Cells

SIDES = dict.fromkeys(
    _words(
        "+ positive pos yes y true t present abnormal cancer tumor tumour malignant disease "
        "diseased sick case active lesion anomaly defect defective"
    ),
    1,
) | dict.fromkeys(
    _words("- negative neg no n false f absent normal healthy benign control inactive none"), -1
)
STATES = dict.fromkeys(
    _words(
        "dead died death deceased expired dod event observed uncensored failed failure relapse "
        "relapsed recurred recurrence progressed progression recurredprogressed"
    ),
    1,
) | dict.fromkeys(
    _words(
        "alive living survived censor censored noevent diseasefree progressionfree relapsefree "
        "recurrencefree norelapse norecurrence noprogression ned lost losttofollowup"
    ),
    -1,
)
"""Whether an event was seen."""
MISSING = re.compile(
    r"|na|nan|nat|null|missing|unk|nask|asku|navu?|nodata|nolabel|noinformation|discrepancy"
    r"|un(known|labell?ed|available)|askedbutunknown"
    r"|not(known|labell?ed|available|applicable|evaluated|reported|assessed|performed|done|asked)"
)
REDCAP = _words("NI INV MSK NP QS QI TRC UNC DER OTH PINF NINF")
"""As written: those of its codes for a missing value that may also be a site or a diagnosis."""
BESIDE_NULL = _words("present wild wildtype wt nonnull heterozygous homozygous")
"""Beside these, ``null`` is a genotype."""
BOUND = re.compile(r"^(?:[<>]=?|[≤≥])\s*(?=[-+.,\d])|(?<=\d\d)\s*\+$")
"""As written: what makes ``>89`` or ``90+`` of a number."""

_REPEATED = [int(digit * count) for digit in "789" for count in range(3, 10)]
CODES = [-99, -(2**15), -(2**31), *_REPEATED, *(-code for code in _REPEATED)]
"""Far from a column's other numbers, these stand for a missing value."""
LIKELY_CODES = [*CODES, -1, -9, 9, 77, 88, 97, 98, 99, 99.9, 99.99, 998, 999.9, *range(-98, -94)]

# Splits and outlines

SPLIT = re.compile(
    r"(cv|data)?(splits?|k?fold|subset|set|partition)(id|no|number)?\d*|is(test|train)"
)
SPLIT_PARTS = (
    dict.fromkeys(_words("train training"), "train")
    | dict.fromkeys(_words("val valid validation validate dev tune tuning"), "validation")
    | dict.fromkeys(_words("test testing holdout heldout"), "test")
)
OUTLINED = dict.fromkeys(_words("_0 _1 metastases metastasis carcinoma"), 1) | dict.fromkeys(
    _words("_2 exclusion exclude excluded nontumor nontumour"), -1
)
"""The classes of polygons, beside the `SIDES`."""
NOT_OUTLINED = re.compile(r" (no|non|not|normal|healthy|benign|background|art[ie]facts?) ")
"""How the words of a negative one may begin."""

# Slides' files, as written

FEATURES = ("features", "feats")
ENCODER = ("encoder", "extractor")
SCANS = (".svs", ".ndpi", ".mrxs", ".scn", ".tif", ".tiff", ".bif", ".czi", ".vms", ".vsi")
OUTLINES = (".geojson", ".geojson.gz", ".geojson.zip", ".json", ".xml")
CLUTTER = _words("__macosx thumbs.db desktop.ini")
