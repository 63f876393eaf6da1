# Completion for fish. Commands and flags come from the program's own help, so they are never out of date.
function __khipu_flags
    set -l words (commandline -opc)
    $words[1] $words[2] --help 2>/dev/null | grep -oE '^  -[^ ,]+(, -[^ ,]+)*' | grep -oE '[^ ,]+'
end

complete -c khipu -n __fish_use_subcommand -f -a "(khipu --help | sed -nE 's/^  ([a-z]+)  +(.*)/\1\t\2/p')"
complete -c khipu -n 'not __fish_use_subcommand; and string match -q -- "-*" (commandline -ct)' -a '(__khipu_flags)'
