#compdef troupe
# Completes troupe's commands and flags in zsh. It never runs troupe.

# Sets the caller's variables to what may follow the command $1, or fails if there is no such command.
_troupe_words() {
	case $1 in
{{- range .Commands}}
	{{quote .Path}})
		subcommands=({{range .Subcommands}}
			{{quote (print .Text ":" .Meaning)}}{{end}})
		flags=({{range .Flags}}
			{{quote (print .Text ":" .Meaning)}}{{end}})
		file_flags=({{join .FileFlags " "}}) takes_file={{.TakesFile}} ;;
{{- end}}
	*) return 1 ;;
	esac
}

_troupe() {
	local -a value_flags=({{join .ValueFlags " "}}) subcommands flags file_flags
	local command=troupe takes_file word awaiting
	_troupe_words $command
	for word in "${(@)words[2,CURRENT-1]}"; do
		if [[ -n $awaiting ]]; then
			awaiting=
		elif [[ $word == -- ]]; then
			flags=()
		elif (( ${value_flags[(Ie)$word]} )); then
			awaiting=$word
		elif _troupe_words "$command $word"; then
			command="$command $word"
		fi
	done

	if [[ -n $awaiting ]]; then
		(( ${file_flags[(Ie)$awaiting]} )) && _files
	elif [[ $words[CURRENT] == -* ]]; then
		_describe flag flags
	elif [[ $takes_file == true ]]; then
		_files
	else
		_describe command subcommands
	fi
}

# From $fpath this file is the body of _troupe, and is being asked to complete. Otherwise it is being sourced.
if [[ $funcstack[1] == _troupe ]]; then
	_troupe "$@"
else
	compdef _troupe troupe
fi
