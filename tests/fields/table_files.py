"""One sensor log, in the forms that people save it in."""

NAMES = ["time [s]", "p 1", "label"]
TIMES = [0.5 * n for n in range(14)]
PRESSURES = [1000.125 - 300 * n for n in range(14)]
LABELS = ["Re 100"] * 7 + ["open loop"] * 7
LINES = [
    ",".join(NAMES),
    *(f"{t},{p},{s}" for t, p, s in zip(TIMES, PRESSURES, LABELS, strict=True)),
]
CLEAN = "\n".join(LINES) + "\n"
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "titles": "Run 7, pump on\nrate,2000,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "separator ends rows": CLEAN.replace("\n", ",\n"),
    "padded": CLEAN.replace(",", " ,  "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "quoted decimal commas": "\n".join(
        '"' + line.replace(",", '","').replace(".", ",") + '"' for line in LINES
    ),
    "comments and footer": "\n".join([*LINES[:5], "# valve opened at 2", *LINES[5:], "End"]),
    "header repeated": "\n".join([*LINES[:5], LINES[0], *LINES[5:]]),
    "row of units": "\n".join(["time,p 1,label", "s,,", *LINES[1:]]),
}
