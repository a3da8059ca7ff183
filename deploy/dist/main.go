// Command dist writes the release archives and their checksums into dist/. `make dist` runs
// it in the top folder, with an OS/ARCH for each archive.
//
// One commit and one release of Go give the same bytes on any machine. That is why
// this is not a script around tar, whose flags and output differ from system to system.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

const outputFolder = "dist"

var (
	versionPattern = regexp.MustCompile(`^[0-9A-Za-z.+-]*$`)
	targetPattern  = regexp.MustCompile(`^(linux|darwin)/([a-z0-9]+)$`)
)

type target struct{ os, arch string }

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the version (default: the one that Go takes from the tag or the commit)")
	flag.Parse()
	if err := run(*version, flag.Args()); err != nil {
		log.Fatal("dist: ", err)
	}
}

func run(version string, names []string) error {
	if !versionPattern.MatchString(version) {
		return fmt.Errorf("the version %q cannot be part of a file name; write it as in v1.2.0-rc.1", version)
	}
	var targets []target
	for _, name := range names {
		match := targetPattern.FindStringSubmatch(name)
		if match == nil {
			return fmt.Errorf("cannot build for %q; write linux/ARCH or darwin/ARCH", name)
		}
		targets = append(targets, target{match[1], match[2]})
	}
	scratch, err := os.MkdirTemp("", "troupe-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	r := release{stamp: version, scratch: scratch}
	if err := r.prepare(); err != nil {
		return err
	}

	// An earlier version's archives would otherwise be published with these.
	if err := os.RemoveAll(outputFolder); err != nil {
		return err
	}
	if err := os.Mkdir(outputFolder, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, t := range targets {
		archive, err := r.archive(t)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("troupe_%s_%s_%s.tar.gz", r.version, t.os, t.arch)
		if err := publish(name, archive); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return publish("checksums.txt", checksums)
}

func publish(name string, content []byte) error {
	path := filepath.Join(outputFolder, name)
	fmt.Println(path)
	return os.WriteFile(path, content, 0o644)
}

// release is what the archives have in common.
type release struct {
	// stamp is the version that was asked for, or "".
	stamp   string
	scratch string

	version string
	files   contents
}

// prepare builds for this machine, since only a program that runs here can print the completion scripts.
func (r *release) prepare() error {
	binary, recorded, err := r.build(target{runtime.GOOS, runtime.GOARCH})
	if err != nil {
		return err
	}
	if r.version = r.stamp; r.version == "" {
		r.version = strings.Trim(recorded.Main.Version, "()")
	}
	r.files = contents{}
	for shell, name := range map[string]string{"bash": "troupe.bash", "zsh": "_troupe", "fish": "troupe.fish"} {
		if r.files["completions/"+name], err = output(exec.Command(binary, "completion", shell)); err != nil {
			return err
		}
	}
	if err := r.files.copy("", "LICENSE", "README.md"); err != nil {
		return err
	}
	return r.files.copy("systemd", "deploy/systemd/troupe.service", "deploy/systemd/troupe.env")
}

func (r *release) archive(t target) ([]byte, error) {
	binary, recorded, err := r.build(t)
	if err != nil {
		return nil, err
	}
	files, err := licences(recorded)
	if err != nil {
		return nil, err
	}
	if err := files.copy("", binary); err != nil {
		return nil, err
	}
	maps.Copy(files, r.files)
	return files.pack(commitTime(recorded))
}

func (r *release) build(t target) (binary string, recorded *buildinfo.BuildInfo, err error) {
	binary = filepath.Join(r.scratch, t.os, t.arch, programName)
	// -s leaves the names in stack traces and profiles, which do not come from the symbol table.
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -X main.release="+r.stamp, "-o", binary, "./cmd/troupe")
	// An empty variable would let `go env -w` through, so each has its default spelt out.
	cmd.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off")
	if _, err := output(cmd); err != nil {
		return "", nil, err
	}
	recorded, err = buildinfo.ReadFile(binary)
	return binary, recorded, err
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return printed, nil
}
