#!/usr/bin/env bash
# Create or refresh .venv, then run COMMAND in it: ./venv.sh [COMMAND...]
# PYTHON picks the interpreter of a new environment; VENV picks another folder.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=${VENV:-$root/.venv}
[[ $venv == /* ]] || venv=$PWD/$venv
# The path is part of the stamp because an environment does not survive a move.
stamp="$(cksum <"$root/pyproject.toml") $root"

find_python() {
    for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11 python3.10 python}; do
        "$candidate" -c 'import sys; assert sys.version_info >= (3, 10); print(sys.executable)' 2>/dev/null &&
            return
    done
    echo "venv.sh: found no Python 3.10 or newer; install one, or name it in PYTHON" >&2
    return 2
}

if [[ ! -x $venv/bin/python || $(cat "$venv/.stamp" 2>/dev/null) != "$stamp" ]]; then
    echo "venv.sh: setting up $venv" >&2
    python=$(find_python)
    if uv --version >/dev/null 2>&1; then
        [[ -x $venv/bin/python ]] || uv venv --quiet --allow-existing --python "$python" "$venv"
        (cd "$root" && uv pip install --quiet --compile-bytecode --python "$venv/bin/python" --editable '.[dev]')
    else
        [[ -x $venv/bin/python ]] || "$python" -m venv "$venv"
        "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -m ensurepip
        (cd "$root" && "$venv/bin/python" -m pip install --quiet --editable '.[dev]')
    fi >&2
    echo "$stamp" >"$venv/.stamp"
fi

export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
(($# == 0)) || exec "$@"
