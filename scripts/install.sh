#!/bin/sh
# Make .venv with a suitable Python, and install bayesmil and its development tools into it.
# To choose the interpreter of a new .venv: PYTHON=/path/to/python make install
set -eu
cd "$(dirname "$0")/.."

# The tested version comes first. PyMC supports nothing after 3.15.
VERSIONS="3.12 3.13 3.14 3.15"

fail() {
    echo "error: $*" >&2
    exit 1
}

# Programs are run, not looked up: pyenv puts shims on PATH even for inactive versions.
suitable() {
    "$1" -c 'import sys; sys.exit(not (3, 12) <= sys.version_info < (3, 16))' 2>/dev/null
}

have_uv() {
    uv --version >/dev/null 2>&1
}

candidates() {
    pyenv_root=$(pyenv root 2>/dev/null || echo "${PYENV_ROOT:-${HOME:-}/.pyenv}")
    for version in $VERSIONS; do
        printf '%s\n' "python$version" "$pyenv_root/versions/$version".*/bin/python
    done
    printf '%s\n' python3 python
}

find_python() {
    candidates | while IFS= read -r python; do
        # Without uv, pip must come from ensurepip, which Debian and Ubuntu package apart.
        if suitable "$python" && { have_uv || "$python" -c 'import ensurepip' 2>/dev/null; }; then
            "$python" -c 'import sys; print(sys.executable)'
            break
        fi
    done
}

make_environment() {
    python=${PYTHON:-$(find_python)}
    if [ -n "$python" ] && ! suitable "$python"; then
        fail "PYTHON=$python is not Python 3.12 to 3.15."
    fi
    if have_uv; then
        # uv downloads 3.12 if it finds none.
        uv venv --python "${python:-3.12}" .venv
    elif [ -n "$python" ]; then
        echo "Making .venv with $python"
        "$python" -m venv .venv
    else
        fail "found neither uv nor Python 3.12 to 3.15 with its venv module." \
            "Install uv, or Python 3.12 (on Ubuntu: apt install python3.12-venv), and try again."
    fi
}

if [ ! -e .venv ]; then
    make_environment
elif ! suitable .venv/bin/python; then
    fail ".venv does not hold a working Python 3.12 to 3.15. Remove it and try again."
fi

echo "Installing bayesmil and its dependencies. The first time takes a few minutes."
if have_uv; then
    uv pip install --python .venv/bin/python --constraint constraints.txt --editable '.[dev]'
else
    .venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --constraint constraints.txt --editable '.[dev]'
fi
