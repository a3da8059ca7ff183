package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	pagePath  = "docs/performance.md"
	chartPath = "docs/performance.svg"
)

// publish puts a section's table in the page, and draws the chart if it is that of the targets.
func publish(ctx context.Context, section, table string, found *findings) error {
	root, err := cluster.Root(ctx)
	if err != nil {
		return err
	}
	page, err := os.ReadFile(filepath.Join(root, pagePath))
	if err != nil {
		return err
	}
	rewritten, err := replaceSection(string(page), section, table)
	if err != nil {
		return err
	}
	log.Printf("writing the table of %s to %s", section, pagePath)
	if err := os.WriteFile(filepath.Join(root, pagePath), []byte(rewritten), 0o666); err != nil {
		return err
	}
	if bars := found.bars(); section == "targets" && len(bars) > 0 {
		return os.WriteFile(filepath.Join(root, chartPath), []byte(chart(found.names[1], bars)), 0o666)
	}
	return nil
}

func replaceSection(page, section, table string) (string, error) {
	begin, end := fmt.Sprintf("<!-- bench: %s -->\n", section), "<!-- bench: end -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("%s has no place for the table: %s, and later %s", pagePath, strings.TrimSpace(begin), end)
	}
	return before + begin + table + end + after, nil
}
