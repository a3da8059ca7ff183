package main

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([.-](txt|md|mit|apache|bsd).*)?$`)

// licences gathers those of Go and of every module in a binary, which ask to travel with it.
func licences(recorded *buildinfo.BuildInfo) (contents, error) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Path}} {{.Dir}}")
	for _, module := range recorded.Deps {
		list.Args = append(list.Args, module.Path)
	}
	modules, err := output(list)
	if err != nil {
		return nil, err
	}
	files := contents{}
	for line := range strings.Lines(string(modules)) {
		module, folder, _ := strings.Cut(strings.TrimSpace(line), " ")
		found := licencesIn(folder)
		if len(found) == 0 {
			return nil, fmt.Errorf("%s has no licence in %s, so it cannot be given to others", module, folder)
		}
		if err := files.copy(path.Join("licenses", module), found...); err != nil {
			return nil, err
		}
	}
	// Packagers of Go move its licence out of GOROOT, and this one has the same text.
	files["licenses/go/LICENSE"] = files["licenses/golang.org/x/sys/LICENSE"]
	return files, nil
}

func licencesIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // A folder that cannot be read has none.
	for _, entry := range entries {
		if !entry.IsDir() && licenceName.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}
