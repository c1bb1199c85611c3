# Sourced by the other scripts: sets `root` and `venv`, and defines the two installers.
root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
venv=$root/.venv

# Install those of these Debian packages that are missing. On other systems that is left to the user.
need_packages() {
    command -v dpkg-query >/dev/null || return 0
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq </dev/null >&2 &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq -y --no-install-recommends "${missing[@]}" </dev/null >&2
}

# Make the virtual environment, with these extras, unless it is up to date.
need_environment() {
    local extras=${1:-} stamp=$venv/.installed-${1:-plain}
    cmp -s "$root/pyproject.toml" "$stamp" && return
    echo "setting up $venv" >&2
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    if [[ $extras == *evaluate* ]]; then # pesq is compiled on installation
        command -v cc >/dev/null || need_packages gcc libc6-dev
        [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] || need_packages python3-dev
    fi
    "$venv/bin/pip" install -q -e "$root${extras:+[$extras]}" "${@:2}" </dev/null >&2
    cp "$root/pyproject.toml" "$stamp"
}
