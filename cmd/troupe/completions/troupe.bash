# Completes troupe's commands and flags in bash. It never runs troupe.

# Sets the caller's variables to what may follow the command $1, or fails if there is no such command.
_troupe_words() {
	case $1 in
{{- range .Commands}}
	{{quote .Path}})
		subcommands='{{range .Subcommands}}{{.Text}} {{end}}'
		flags='{{range .Flags}}{{.Text}} {{end}}'
		file_flags=' {{join .FileFlags " "}} ' takes_file={{.TakesFile}} ;;
{{- end}}
	*) return 1 ;;
	esac
}

_troupe() {
	local value_flags=' {{join .ValueFlags " "}} '
	local command=troupe subcommands flags file_flags takes_file
	local current=${COMP_WORDS[COMP_CWORD]} word i awaiting= IFS=$' \t\n'
	_troupe_words "$command"
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ -n $awaiting ]]; then
			# Bash makes three words of --flag=value.
			[[ $word == = ]] || awaiting=
		elif [[ $word == -- ]]; then
			flags=
		elif [[ $value_flags == *" $word "* ]]; then
			awaiting=$word
		elif _troupe_words "$command $word"; then
			command="$command $word"
		fi
	done

	# With no reply, bash offers files.
	COMPREPLY=()
	if [[ -n $awaiting ]]; then
		[[ $file_flags == *" $awaiting "* ]] && return
	elif [[ $current == -* ]]; then
		COMPREPLY=($(compgen -W "$flags" -- "$current"))
	elif [[ $takes_file == true ]]; then
		return
	else
		COMPREPLY=($(compgen -W "$subcommands" -- "$current"))
	fi
	compopt +o default 2>/dev/null
	return 0
}

complete -o default -F _troupe troupe
