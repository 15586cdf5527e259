# shellcheck shell=bash
# bash completion for memtick. Commands and options come from --help, so they are always the current ones.

_memtick() {
    local cur prev words cword split index choices
    _init_completion -s || return

    for ((index = 2; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then
            _command_offset $((index + 1))
            return
        fi
    done

    if ((cword == 1)); then
        choices="$("${words[0]}" --help | sed -nE 's/^  ([a-z]+) .*/\1/p') --help --version"
    elif $split; then
        choices=$("${words[0]}" "${words[1]}" --help 2>/dev/null |
            sed -nE "s/^ +(-., )?$prev=([a-z-]+\|[a-z|-]+).*/\2/p" | tr '|' ' ')
    elif [[ $cur == -* ]]; then
        choices=$("${words[0]}" "${words[1]}" --help 2>/dev/null |
            sed -nE 's/^ {2,6}(-., )?(--[[:alnum:]_-]+=?).*/\2/p')
    else
        choices=$("${words[0]}" "${words[1]}" --help 2>/dev/null | sed -n '1,/^$/p' |
            sed -nE 's/^(Usage:|  or:) +memtick [a-z]+ \[OPTION\.\.\.\]//p' | grep -oE '\<[a-z]+\>')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
    [[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null
    ((${#COMPREPLY[@]})) || _filedir
}

complete -F _memtick memtick
