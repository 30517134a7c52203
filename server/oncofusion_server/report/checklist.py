"""The items of TRIPOD+AI (Collins et al., BMJ 2024), and where this report speaks to each."""

from oncofusion_server.report.tables import Table

_AUTHORS = "For the authors"
_ITEMS = {
    "1 Title": _AUTHORS,
    "2 Abstract": _AUTHORS,
    "3 Background": _AUTHORS,
    "4 Objectives": _AUTHORS,
    "5 Data sources and dates": _AUTHORS,
    "6 Participants": (
        "Sites, and the plan's inclusion rules. Setting and treatments are for the authors"
    ),
    "7 Data preparation": "Methods, and What was done to the data",
    "8 Outcome": _AUTHORS,
    "9 Predictors": "Markers. How and when they were measured is for the authors",
    "10 Sample size": "Sites gives the counts. The justification is for the authors",
    "11 Missing data": "Markers, and Methods",
    "12 Analytical methods": "Methods",
    "13 Class imbalance": "Methods",
    "14 Fairness": "Subgroups. Other approaches are for the authors",
    "15 Model output": "Methods",
    "16 Training against evaluation data": "Sites, and Markers",
    "17 Ethical approval": _AUTHORS,
    "18 Open science": (
        "Methods gives versions and the plan. Funding, registration and sharing are for the authors"
    ),
    "19 Patient and public involvement": _AUTHORS,
    "20 Flow and traits of participants": "Sites, and Subgroups",
    "21 Model development": "Sites",
    "22 Model specification": "The model folder beside this report",
    "23 Model performance": "Performance, and Sites",
    "24 Model updating": "None was done",
    "25 Interpretation": _AUTHORS,
    "26 Limitations": "What casts doubt. The rest is for the authors",
    "27 Usability in care": _AUTHORS,
}
CHECKLIST = Table("TRIPOD+AI checklist", ["Item", "Where"], list(_ITEMS.items()))
