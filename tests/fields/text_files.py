"""One small field, written to each program's layout."""

import numpy as np

X, Y = np.array([-1.5, 0, 1.5, 3, 4.5]), np.array([10, 10.25, 10.5, 10.75])
VALUES = np.random.default_rng(0).integers(1, 999, (3, 4, 5)) / 8
ROWS = np.array([*np.meshgrid(X, Y), *VALUES]).reshape(5, -1).T  # x varies fastest
BAD = np.arange(20) % 7 == 3
WITH_GAPS = np.where(BAD.reshape(4, 5), np.nan, VALUES)
Y_FASTEST = np.arange(20).reshape(4, 5).T.ravel()


def lines(*columns, separator=" ", order=slice(None)):
    rows = np.column_stack(columns)[order]
    return "".join(separator.join(f"{cell:g}" for cell in row) + "\n" for row in rows)


XYUV, ZEROED = ROWS[:, :4], np.where(BAD[:, None] & (np.arange(5) > 1), 0, ROWS)
TECPLOT = 'TITLE = "zone=3"\nVARIABLES = "X", "Y", "U", "V"\n'
BLOCKS = "\n".join(" ".join(map(str, part)) for part in np.array_split(XYUV.T.ravel(), 13)) + "\n"
LAYOUTS = {
    "bare": (lines(XYUV), VALUES[:2]),
    "w and another order": ("w;V;y;x;U\n" + lines(ROWS[:, [4, 3, 1, 0, 2]], separator=";"), VALUES),
    "x y z u v w": (lines(ROWS[:, :2], np.full(20, 7), ROWS[:, 2:]), VALUES),
    "shuffled": (
        "x y u v\n" + lines(XYUV, order=np.random.default_rng(1).permutation(20)),
        VALUES[:2],
    ),
    "falling": (lines(XYUV, order=slice(None, None, -1)), VALUES[:2]),
    "rows left out": (lines(XYUV, order=~BAD), WITH_GAPS[:2]),
    "DaVis stereo": (
        '#DaVis 8.4.0 3D-vector 16 4 5 "position" "mm" "position" "mm" "velocity" "m/s"\n'
        + lines(ZEROED, separator="\t").replace(".", ","),
        WITH_GAPS,
    ),
    "DaVis 10": (
        "x [mm];y [mm];Velocity u [m/s];Velocity v [m/s];Velocity |V| [m/s]\n"
        + lines(ZEROED, separator=";"),
        WITH_GAPS[:2],
    ),
    "DaVis 10 text": (
        '#DaVis 10.x 2C vector field 4 4 5 "x [mm]";"y [mm]";"Vx [m/s]";"Vy [m/s]"\n'
        + lines(ZEROED[:, :4], separator=";"),
        WITH_GAPS[:2],
    ),
    "speed before components": (
        "x,y,Velocity |V|,Velocity u,Velocity v\n" + lines(ROWS[:, [0, 1, 4, 2, 3]], separator=","),
        VALUES[:2],
    ),
    "V for the speed": ("x y V Vx Vy\n" + lines(ROWS[:, [0, 1, 4, 2, 3]]), VALUES[:2]),
    "Dantec in words": (
        '>>*HEADER*<<\nFileID:DSExport.CSV\n>>*DATA*<<\n"X (m)[m]","Y (m)[m]","U[m/s]","V[m/s]",'
        '"Status[-]"\n'
        + lines(XYUV, 7 + BAD, separator=",")
        .replace(",7\n", ',"Valid"\n')
        .replace(",8\n", ',"Rejected"\n'),
        WITH_GAPS[:2],
    ),
    "DaVis Tecplot": (
        'TITLE = "B00001"\nVARIABLES = "x [mm]", "y [mm]", "Vx [m/s]", "Vy [m/s]", "isValid"\n'
        'ZONE T="Frame 0", I=5, J=4, F=POINT\n' + lines(XYUV, ~BAD),
        WITH_GAPS[:2],
    ),
    "PIVlab": (
        "PIVlab by W.Th. & E.J.S., ASCII chart output - 04-Jan-2020\n"
        "FRAME: 1, filenames: A: a.tif & B: b.tif, conversion factor xy (px -> m): 1, uv: 1\n"
        "x [m],y [m],u [m/s],v [m/s],Vector type [-],vorticity [1/s]\n"
        + lines(
            XYUV,
            np.where(BAD, 0, 1 + np.arange(20) % 2),
            ROWS[:, 4],
            separator=",",
            order=Y_FASTEST,
        ),
        WITH_GAPS[:2],
    ),
    "PIVlab with spaces": (
        "x [px] y [px] u [px/frame] v [px/frame] Vector type [-]\n"
        + lines(XYUV, ~BAD, order=Y_FASTEST),
        WITH_GAPS[:2],
    ),
    "PIVlab without header": (lines(XYUV, ~BAD, separator=",", order=Y_FASTEST), WITH_GAPS[:2]),
    "OpenPIV": (
        "# x\ty\tu\tv\tflags\tmask\n" + lines(XYUV, 0 * BAD, BAD, separator="\t"),
        WITH_GAPS[:2],
    ),
    "OpenPIV without header": (lines(XYUV, ROWS[:, 4], BAD), WITH_GAPS[:2]),
    "Dantec": (
        ">>*HEADER*<<\nFileID:DSExport.CSV\nVersion:2\nGridSize:{Width=5, Height=4}\n"
        "TimeStamp:0.5\n"
        ">>*DATA*<<\nx,y,x (pix)[pix],y (pix)[pix],x (mm)[mm],y (mm)[mm],U pix[pix],V pix[pix],"
        "U[m/s],V[m/s],Length[m/s],Status\n"
        + lines(
            *np.divmod(np.arange(20), 5)[::-1],
            9 * XYUV[:, :2],
            XYUV[:, :2],
            9 * XYUV[:, 2:],
            ROWS[:, 2:],
            BAD,
            separator=",",
        ),
        WITH_GAPS[:2],
    ),
    "Insight stereo": (
        'TITLE="C:\\run\\" VARIABLES="X mm", "Y mm", "Z mm", "U m/s", "V m/s", "W m/s", "CHC", '
        '"Residual pixels", ZONE T="3D Velocity" I=5, J=4, K=1, F=POINT\n'
        + lines(ROWS[:, :2], 0 * BAD, ROWS[:, 2:], 1 - 2 * BAD, 0 * BAD, separator=", "),
        WITH_GAPS,
    ),
    "PIVview": (
        "# Software: PIVTEC PIVview\nVARIABLES = x, y, u, v, flag\nZONE I=5, J=4\n"
        + lines(XYUV, np.where(BAD, 2, 3)),
        WITH_GAPS[:2],
    ),
    "Tecplot block": (TECPLOT + "ZONE I=5, J=4, DATAPACKING=BLOCK\n" + BLOCKS, VALUES[:2]),
    "Tecplot block unsaid": (TECPLOT + "ZONE I=5, J=4\n" + BLOCKS, VALUES[:2]),
    "Tecplot with I and J swapped": (TECPLOT + "zone i=4 j=5 f=point\n" + lines(XYUV), VALUES[:2]),
    "Tecplot decimal commas": (
        TECPLOT + "ZONE I=5, J=4\n" + lines(XYUV, separator="\t").replace(".", ","),
        VALUES[:2],
    ),
    "Tecplot 360": (
        'TITLE = ""\nVARIABLES = "X"\n"Y"\n"U"\n"V"\nZONE T="a"\n STRANDID=0, SOLUTIONTIME=0\n'
        " I=5, J=4, K=1, "
        "ZONETYPE=Ordered\n DATAPACKING=POINT\n DT=(SINGLE SINGLE SINGLE SINGLE )\n"
        + lines(XYUV)
        + 'TEXT X=1, Y=2, T="a"\n',
        VALUES[:2],
    ),
    "Tecplot elements": (
        TECPLOT + "ZONE N=20, E=1, F=FEPOINT\n" + lines(XYUV) + "1 2 7 6\n",
        VALUES[:2],
    ),
}
SHARED_GRID = (
    f"{TECPLOT}ZONE I=5, J=4, F=POINT, SOLUTIONTIME=1\n{lines(XYUV)}"
    f"ZONE I=5, J=4, F=POINT, SOLUTIONTIME=1.25, VARSHARELIST=([1-2]=1)\n{lines(2 * XYUV[:, 2:])}"
    "ZONE I=5, J=4, F=BLOCK, SOLUTIONTIME=1.5, VARSHARELIST=([1,2])\n20*3, 20*-1D0\n"
)
