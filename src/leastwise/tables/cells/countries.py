"""Two-letter codes of countries and continents, among which NA is a place and is not missing."""

import unicodedata
from collections.abc import Sequence

# ISO 3166-1 alpha-2, with the codes in common use for the United Kingdom, Greece and Kosovo.
_COUNTRIES = """
AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR BS BT
BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM DO DZ EC EE EG EH
ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS GT GU GW GY HK HM HN HR HT
HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY KZ LA LB LC LI LK LR LS
LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS MT MU MV MW MX MY MZ NC NE NF NG NI NL
NO NP NR NU NZ OM PA PE PF PG PH PK PL PM PN PR PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG SH
SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UM
US UY UZ VA VC VE VG VI VN VU WF WS YE YT ZA ZM ZW UK EL XK
"""
_CONTINENTS = "AF AN AS EU OC SA"
# Sets of the same codes that more often mean something else: states of the USA, and no and yes.
_OTHER_MEANINGS = (
    "AL AR AS AZ CA CO DE GA GU ID IL IN KY LA MA MD ME MN MO MP MS MT NC NE PA PR SC SD TN VA VI",
    "NO SI",
    "AM PM",
)
_PLACES = frozenset(f"{_COUNTRIES} {_CONTINENTS}".split())
_KNOWN_SHARE = 0.9  # the least share of known codes; a table may also hold former countries

NAMIBIA = "NA"  # also the code of North America


def are_countries(cells: Sequence[str]) -> bool:
    """Whether these trimmed cells, none of them missing, are codes of countries or continents."""
    spelt = [unicodedata.normalize("NFKC", cell).rstrip(".").upper() for cell in cells]
    pairs = [cell for cell in spelt if len(cell) == 2]  # longer cells may be words such as Other
    known = _PLACES.intersection(pairs)
    if len(known) < 2 or 2 * len(pairs) <= len(spelt):
        return False
    if sum(cell in known for cell in pairs) < _KNOWN_SHARE * len(pairs):
        return False
    return not any(known <= set(codes.split()) for codes in _OTHER_MEANINGS)
