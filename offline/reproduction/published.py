"""The paper's own figures, for quoting beside ours: HR@10 and NDCG@10, in percent."""

TABLE_II = {
    "electronic_phone": {"electronic": (25.66, 16.30), "phone": (30.44, 19.47)},
    "sport_cloth": {"sport": (21.25, 14.40), "cloth": (23.73, 16.84)},
    "sport_phone": {"sport": (24.45, 15.90), "phone": (27.81, 18.28)},
    "electronic_cloth": {"electronic": (24.15, 14.64), "cloth": (23.99, 14.96)},
}

# The pair of Tables III and IV, and of Figure 3.
STUDIED_PAIR = "sport_cloth"

# Sport, then Cloth.
TABLE_III = {
    "LightGCN": [(13.19, 6.94), (13.58, 7.29)],
    "Inter only": [(17.32, 9.40), (18.94, 12.33)],
    "Intra and inter": [(20.30, 13.29), (22.10, 14.88)],
    "Without TAFC": [(21.12, 13.75), (22.95, 16.42)],
    "A²DCDR": [(21.25, 14.40), (23.73, 16.84)],
}

# By the user's training interactions in Cloth, then in Sport.
GROUP_LIMITS = (10, 20, 30)
TABLE_IV = [
    [(21.45, 16.12), (21.65, 13.98), (23.31, 14.09), (24.09, 13.65)],
    [(19.68, 14.96), (22.64, 18.04), (23.63, 16.67), (18.10, 12.27)],
    [(19.04, 16.10), (21.85, 13.68), (18.13, 17.08), (26.85, 17.01)],
    [(23.14, 18.76), (26.17, 16.32), (17.92, 14.94), (34.00, 25.66)],
]
