"""The column names that are understood without an option, in normalised form."""

import re

from bayesmil.bags.names import PATIENT, PERHAPS_PATIENT


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _ids(text: str) -> frozenset[str]:
    return frozenset(
        stem + end for stem in text.split() for end in ("", "id", "ids", "name", "no", "number")
    )


# Earlier sets win: beside `slide`, `patient` is not the bag.
BAG = (_ids("bag"), _ids("slide image molecule recording document"), _ids("sample"), PATIENT)
LABEL = (_words("label labels baglabel bagclass"), _words("class target outcome diagnosis y"))
TASK = (_ids("task"),)
GROUP = (_ids("group"), PATIENT)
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
INSTANCE = _ids("instance inst patch tile conformation row") | _words(
    "id index level0 indexlevel0 instanceindex instancelabel instlabel patchlabel tilelabel"
)
# In a table of annotations.
POSITION = (_ids("instance inst patch tile") | _words("instanceindex patchindex tileindex"),)
INSTANCE_LABEL = _words("instancelabel instlabel patchlabel tilelabel annotation")
ANY_ROLE = INSTANCE.union(*BAG, *LABEL, *TASK, *GROUP)
