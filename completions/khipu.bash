# Completion for bash. Commands and flags come from the program's own help, so they are never out of date.
_khipu() {
  local word=${COMP_WORDS[COMP_CWORD]} known=
  if ((COMP_CWORD == 1)); then
    known="--help --version $("$1" --help | sed -nE 's/^  ([a-z]+)  .*/\1/p')"
  elif [[ $word == -* ]]; then
    known=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE '^  -[^ ,]+(, -[^ ,]+)*' | tr -d ,)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$known" -- "$word")
}
complete -o default -F _khipu khipu
