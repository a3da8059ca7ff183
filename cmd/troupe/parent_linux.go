package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// statPattern is greedy, since a name may hold parentheses too.
var statPattern = regexp.MustCompile(`(?s)^\d+ \((.*)\) \S (\d+) `)

// describeProcess returns the name of a process and its parent's id, or "" and 0.
func describeProcess(id int) (name string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id)) // It may have ended.
	if match := statPattern.FindStringSubmatch(string(stat)); match != nil {
		name = match[1]
		parent, _ = strconv.Atoi(match[2])
	}
	return name, parent
}
