package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// release is set by the linker, for a build that has no tag to take its version from.
var release string

// build says which program this is.
type build struct {
	Version string `json:"version"`
	// Commit is nil unless Go built from a clone.
	Commit *string `json:"commit"`
	Go     string  `json:"go"`
	OS     string  `json:"os"`
	Arch   string  `json:"arch"`
}

func thisBuild() build {
	this := build{Version: release, Go: runtime.Version(), OS: runtime.GOOS, Arch: runtime.GOARCH}
	if recorded, found := debug.ReadBuildInfo(); found {
		this.Version = cmp.Or(release, recorded.Main.Version)
		for _, setting := range recorded.Settings {
			if setting.Key == "vcs.revision" {
				this.Commit = &setting.Value
			}
		}
	}
	this.Version = cmp.Or(this.Version, "(devel)")
	return this
}

func (b build) describe(p *page) {
	p.line("troupe %s", b.Version)
	if b.Commit != nil {
		p.line("commit %s", *b.Commit)
	}
	p.line("built with %s for %s/%s", b.Go, b.OS, b.Arch)
}

func versionCommand() *cli.Command {
	var json bool
	return &cli.Command{
		Name: "version", Usage: "show this program's version, and how it was built",
		Flags:  []cli.Flag{toggle(&json, "json", "print JSON")},
		Action: func(c *cli.Context) error { return writeResult(c.App.Writer, thisBuild(), json) },
	}
}
