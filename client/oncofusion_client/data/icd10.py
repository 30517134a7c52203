"""Cancer types from the ICD-10 codes of malignant neoplasms."""

import re

_CODE = re.compile(r"C(\d\d)(\.?\d{1,3}|\.[-x])?", re.IGNORECASE)
# The first and the last category of each.
_CATEGORIES = {
    "Head and neck": [(0, 14), (30, 32)],
    "Esophagus": [(15, 15)],
    "Stomach": [(16, 16)],
    "Small intestine": [(17, 17)],
    "Colorectum": [(18, 20)],
    "Anus": [(21, 21)],
    "Liver": [(22, 22)],
    "Gallbladder": [(23, 23)],
    "Bile duct": [(24, 24)],
    "Pancreas": [(25, 25)],
    "Lung": [(33, 34)],
    "Bone": [(40, 41)],
    "Melanoma": [(43, 43)],
    "Skin": [(44, 44)],
    "Mesothelioma": [(45, 45)],
    "Sarcoma": [(46, 47), (49, 49)],
    "Breast": [(50, 50)],
    "Vulva": [(51, 51)],
    "Vagina": [(52, 52)],
    "Cervix": [(53, 53)],
    "Uterus": [(54, 55)],
    "Ovary": [(56, 56)],
    "Penis": [(60, 60)],
    "Prostate": [(61, 61)],
    "Testis": [(62, 62)],
    "Kidney": [(64, 64)],
    "Urothelial tract": [(65, 66)],
    "Bladder": [(67, 67)],
    "Brain": [(70, 72)],
    "Thyroid": [(73, 73)],
    "Lymphoma": [(81, 86), (88, 88)],
    "Myeloma": [(90, 90)],
    "Leukemia": [(91, 95)],
}
_TYPE_OF = {
    category: name
    for name, spans in _CATEGORIES.items()
    for first, last in spans
    for category in range(first, last + 1)
}
_NO_ORIGIN = range(76, 81)  # ill-defined sites, and metastases


def cancer_type(text: str) -> str:
    """Any other text stays as it is, and any other code becomes its category."""
    if not (code := _CODE.fullmatch(text)):
        return text
    if text.upper().replace(".", "").startswith("C221"):
        return "Bile duct"  # within the liver
    category = int(code[1])
    return "" if category in _NO_ORIGIN else _TYPE_OF.get(category, f"C{code[1]}")
