package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

// maxPasswordBytes is there for the wrong file.
const maxPasswordBytes = 4096

func readPasswordFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		// The path is left out, since it may be the password itself.
		return "", fmt.Errorf("cannot read the password file (%w); give the path of a file that holds the password", rootCause(err))
	}
	defer file.Close()
	return readPassword(file, fmt.Sprintf("the password file %q", path))
}

// readPassword takes the one line of its input that is not blank. Spaces in that line count.
func readPassword(input io.Reader, source string) (string, error) {
	text, err := io.ReadAll(io.LimitReader(asUTF8(input), maxPasswordBytes+1))
	lines := slices.DeleteFunc(strings.Split(lineEnds.Replace(string(text)), "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read %s (%w)", source, rootCause(err))
	case len(lines) == 0:
		return "", fmt.Errorf("%s is empty; put the password in it", source)
	case len(text) > maxPasswordBytes, len(lines) > 1:
		return "", fmt.Errorf("%s holds more than a password; leave one line in it, of at most %d bytes", source, maxPasswordBytes)
	case !utf8.Valid(text), slices.Contains(text, 0):
		return "", fmt.Errorf("%s is not text in UTF-8; save it as that", source)
	}
	return lines[0], nil
}

// askPassword reads from the terminal that is standard input, without echo.
func askPassword(c *cli.Context, prompt string) (string, error) {
	terminal := int(c.App.Reader.(*os.File).Fd())
	echoing, err := term.GetState(terminal)
	if err != nil {
		return "", fmt.Errorf("cannot ask for a password: %w", err)
	}
	fmt.Fprint(c.App.ErrWriter, printable(prompt))
	defer fmt.Fprintln(c.App.ErrWriter)
	type answer struct {
		typed []byte
		err   error
	}
	// A read from a terminal cannot be interrupted.
	answered := make(chan answer, 1)
	go func() {
		typed, err := term.ReadPassword(terminal)
		answered <- answer{typed, err}
	}()
	select {
	case <-c.Done():
		return "", errors.Join(rootCause(c.Err()), term.Restore(terminal, echoing))
	case a := <-answered:
		if a.err != nil || len(a.typed) == 0 {
			return "", errors.New("no password was typed")
		}
		return string(a.typed), nil
	}
}
