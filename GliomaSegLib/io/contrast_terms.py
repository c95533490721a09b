"""The words by which a scan's name says that it was acquired with or without a contrast agent.

The patterns match the output of `normalize_name`: lower case, without accents, with spaces between words.
"""

_PRODUCTS = (
    r"dotarem|clariscan|artirem|cyclolux|dotagraf|magnescope|gada?vist|gadovist|magnevist|multi ?hance|pro ?hance|"
    r"omniscan|optimark|elucirem|vueway|primovist|gado(?:but|ter|ben|pen|dia|pic|lin|wist)\w*"
)
_AGENT = (
    rf"{_PRODUCTS}|[ck]ontrast(?!siz)\w*|gd|gad|gado|kmi?|cm|ce|mdc|civ|cte|inj|in[jy]e[ckt]\w*|iniez\w*|"
    r"enh|enhanced|varjoaine\w*|контраст\w*|ку|кв|гадо\w*"
)
_WITHOUT = (
    r"pre|prae?|before|no|non|wo|w o|without|sans|ss|avant|ohne|vor|zonder|voor|sin|sem|antes|senza|prima|"
    r"utan|uten|uden|fore|bez|przed|pred|ilman|ennen|без|до"
)
_ARTICLE = r"(?: (?:de|del|do|la|l|di|mezzo|produit|iv|i v|podaniem|введения))*"
_NOT_THE_INJECTION = r"(?! ?(?:op|surg|treat|proc|fos|scan|rt|rad|chir|biop|bx))"

CONTRAST_TERMS = (
    (True, r"t1w?i?(?:ce|c|gd|gad|km|post)|(?:ce|c|gd|post)t1w?"),
    (False, rf"(?:{_WITHOUT}){_ARTICLE} ?(?:{_AGENT}|c|iv)|minusc|s c|s (?:{_AGENT})|smdc|ce (?:none|no|pre)"),
    (False, r"t1n|t1w?(?:pre|nativ\w*)|nativ\w*|natif|natief|natywn\w*|unenhanced|nce|kontrastsiz|натив\w*|pre$"),
    (False, r"\w*?(?:平扫|平掃|単純|造影前|非造影|增强前|조영 ?전|비조영)\w*"),
    (True, rf"(?:post|with|pos|nach|mit)?(?:{_AGENT})(?<!\d cm)(?<!\dcm)|plusc|(?:t1w?|w|c|with|post) c(?! ?spine)"),
    (True, r"\w*?(?:增强|增強|造影|조영)\w*"),
    (False, rf"pre{_NOT_THE_INJECTION}(?! post)|prae|plain|blanco|basale?(?! gang)|simple"),
    (True, rf"post{_NOT_THE_INJECTION}|postc|apres"),
    (False, r"wo|w o|without|sans|ohne|zonder|senza"),
)
"""Whether the scan has contrast, and the words that say so. The first match decides."""
BOTH_PHASES = (
    r"(?:w (?:and )?(?:wo|w o)|(?:wo|w o) (?:and )?w|wwo|with (?:and )?without|without (?:and )?with|"
    rf"pre (?:and )?post{_NOT_THE_INJECTION})(?: (?:{_AGENT}|c))?"
)
"""The name of an exam, which says nothing of one scan."""
