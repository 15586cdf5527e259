# shellcheck shell=bash
# Set-up shared by the scripts in this folder, which source this file.
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# Runs a command with Debian's own tools first in PATH, ahead of any from a version manager.
debian() {
    PATH=/usr/bin:/usr/sbin:/bin:/sbin:$PATH "$@"
}

# install_lists NAME...: installs whatever is missing from packages/NAME.txt.
install_lists() {
    local list wanted=()
    for list in "$@"; do
        mapfile -t -O "${#wanted[@]}" wanted < <(grep '^[a-z0-9]' "$root/scripts/packages/$list.txt")
    done
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. These packages are needed: ${wanted[*]}"
        return
    fi
    local missing
    mapfile -t missing < <(printf '%s\n' "${wanted[@]}" | sort -u | grep -vxFf <(
        dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null | sed -n 's/^installed //p'
    ))
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing Debian packages: ${missing[*]}"
    if [ "$(id -u)" -eq 0 ]; then
        "$root/scripts/apt-install" "${missing[@]}"
    elif command -v sudo >/dev/null; then
        sudo "$root/scripts/apt-install" "${missing[@]}"
    else
        echo "There is no sudo. As root, run: $root/scripts/apt-install ${missing[*]}"
        return 1
    fi
}

# configure FOLDER OPTION...: sets a build folder up, unless it is.
configure() {
    local folder=$root/$1 log
    shift
    [ ! -f "$folder/build.ninja" ] || return 0
    log=$(debian meson setup "$@" "$folder" "$root" 2>&1) || { echo "$log" && return 1; }
}

# Hosted code under AddressSanitizer and UndefinedBehaviorSanitizer, with libFuzzer's coverage.
configure_sanitized() {
    CC=clang CFLAGS=-fno-sanitize-recover=all configure build-sanitized -Db_sanitize=address,undefined \
        -Db_lundef=false -Dfuzz=true -Dtests=enabled -Dwerror=true -Doptimization=1 -Ddebug=true
}
