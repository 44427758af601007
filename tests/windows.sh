#!/usr/bin/env bash
# Runs the CPU tests against the wheel, in a Windows Python under Wine. Arguments go to pytest.
# It needs micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
set -euo pipefail
cd "$(dirname "$0")/.."

for program in wine x86_64-w64-mingw32-ld micromamba; do
  command -v "$program" >/dev/null || { echo "Install $program first. See $0." >&2 && exit 1; }
done
HOME_DIR="$PWD/.tools/windows" VERSION="$(cat .python-version)" PYTHON="${PYTHON:-python3}"
WIN="$HOME_DIR/python" COPY="$HOME_DIR/checkout"
export WINEPREFIX="$HOME_DIR/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b"
export WINEPATH="$WIN;$WIN/Library/bin" OPENBLAS_NUM_THREADS=1
GPU_DR_DATA="$(realpath -m "${GPU_DR_DATA:-../shared/data}")"
export GPU_DR_DATA="Z:$GPU_DR_DATA"

install() {
  "$PYTHON" -m pip install --quiet --no-compile --upgrade --only-binary :all: \
    --platform win_amd64 --python-version "$VERSION" --target "$WIN/Lib/site-packages" "$@"
}

rm -rf "$COPY" && mkdir -p "$COPY"
cp -r tests bench pyproject.toml "$COPY"
"$PYTHON" -m build --wheel --no-isolation --outdir "$COPY/dist" >/dev/null
WHEEL="$(echo "$COPY"/dist/*.whl)"

if [ ! "$HOME_DIR/ready" -nt pyproject.toml ]; then
  rm -rf "$WIN"
  micromamba create --quiet --yes --prefix "$WIN" --platform win-64 -c conda-forge "python=$VERSION"
  # pip judges markers by this system, so Windows' own dependencies are named.
  install "${WHEEL}[excel,tdms]" pytest pytest-xdist xlsxwriter colorama tzdata
  # Wine 8 lacks ProcessPrng, which Rust extensions call, and hangs in WMI.
  printf 'EXPORTS\nProcessPrng=advapi32.SystemFunction036\n' >"$HOME_DIR/random.def"
  x86_64-w64-mingw32-ld --shared -e 0 -o "$WIN/bcryptprimitives.dll" "$HOME_DIR/random.def"
  rm -f "$WIN/DLLs/_wmi.pyd"
  wine winecfg -v win10 2>/dev/null
  touch "$HOME_DIR/ready"
fi
install --no-deps "$WHEEL"

cd "$COPY"
# Python under Wine fails on a console that is no pipe.
true | wine "$WIN/python.exe" -m pytest -n auto --maxprocesses 8 --dist worksteal \
  -m "not long and not cuda" --ignore=tests/{cuda,docs,packaging} "$@" 2>&1 | cat
