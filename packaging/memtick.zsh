#compdef memtick
# Commands and options come from --help, so they are always the current ones.

local program=$words[1] separator=$words[(i)--]
local -a choices

if ((separator < CURRENT)); then
    shift $separator words
    ((CURRENT -= separator))
    _normal
elif ((CURRENT == 2)); then
    choices=(${(f)"$($program --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
    _describe command choices
elif compset -P '--*='; then
    _files
elif [[ $PREFIX == -* ]]; then
    choices=($($program $words[2] --help 2>/dev/null | sed -nE 's/^ {2,6}(-., )?(--[[:alnum:]_-]+=?).*/\2/p'))
    compadd -S '' -- ${(M)choices:#*=}
    compadd -- ${choices:#*=}
else
    choices=($($program $words[2] --help 2>/dev/null |
        sed -nE 's/^(Usage:|  or:) +memtick [a-z]+ \[OPTION\.\.\.\]//p' | grep -oE '\<[a-z]+\>'))
    compadd -a choices || _files
fi
