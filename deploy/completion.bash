# Bash completion for busbridge. It reads the commands and options from the program's own help.

_busbridge() {
    local program=$1 current=$2 commands command choices
    commands=$("$program" --help | sed -En '/^Commands:/,/^$/s/^  ([a-z]+( [a-z]+)?)  .*/\1/p')
    command=$(grep -Fx -e "${COMP_WORDS[1]}" -e "${COMP_WORDS[*]:1:2}" <<<"$commands")

    if [[ $current == -* ]]; then
        # shellcheck disable=SC2086 # A command is one or two words.
        choices=$("$program" $command --help | sed -En 's/^  (-., )?(--[a-z-]+).*/\2/p')
    elif ((COMP_CWORD == 1)); then
        choices=$(cut -d ' ' -f 1 <<<"$commands" | uniq)
    elif ((COMP_CWORD == 2)); then
        choices=$(awk -v noun="${COMP_WORDS[1]}" '$1 == noun { print $2 }' <<<"$commands")
    elif ((COMP_CWORD == 3)) && [[ $command == "destination create" ]]; then
        choices="queue topic-space alias foreign"
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$current")
}

complete -o default -F _busbridge busbridge
