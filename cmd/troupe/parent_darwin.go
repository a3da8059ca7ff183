package main

import "golang.org/x/sys/unix"

// describeProcess returns the name of a process and its parent's id, or "" and 0.
func describeProcess(id int) (name string, parent int) {
	process, err := unix.SysctlKinfoProc("kern.proc.pid", id)
	if err != nil {
		return "", 0
	}
	return unix.ByteSliceToString(process.Proc.P_comm[:]), int(process.Eproc.Ppid)
}
