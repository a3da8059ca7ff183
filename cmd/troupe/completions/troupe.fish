# Completes troupe's commands and flags in fish. It never runs troupe.

function __troupe_complete
	set -l commands{{range .Commands}} {{quote .Path}}{{end}}
	set -l value_flags {{join .ValueFlags " "}}
	set -l command troupe
	set -l awaiting
	set -l flags_ended
	for word in (commandline --tokenize --current-process --cut-at-cursor)[2..]
		if set -q awaiting[1]
			set awaiting
		else if contains -- $word --
			set flags_ended true
		else if contains -- $word $value_flags
			set awaiting $word
		else if contains -- "$command $word" $commands
			set command "$command $word"
		end
	end

	set -l subcommands
	set -l flags
	set -l file_flags
	set -l takes_file
	switch $command
{{- range .Commands}}
	case {{quote .Path}}
		set subcommands{{range .Subcommands}} \
			{{quote .Text}}\t{{quote .Meaning}}{{end}}
		set flags{{range .Flags}} \
			{{quote .Text}}\t{{quote .Meaning}}{{end}}
		set file_flags {{join .FileFlags " "}}
		set takes_file {{.TakesFile}}
{{- end}}
	end

	set -l current (commandline --current-token --cut-at-cursor)
	if set -q awaiting[1]
		contains -- $awaiting $file_flags; and __fish_complete_path "$current"
	else if string match --quiet -- '-*' "$current"
		set -q flags_ended[1]; or string join -- \n $flags
	else if test $takes_file = true
		__fish_complete_path "$current"
	else
		string join -- \n $subcommands
	end
end

complete --command troupe --no-files --arguments '(__troupe_complete)'
