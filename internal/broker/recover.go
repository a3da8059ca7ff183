package broker

import (
	"errors"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
)

// Recovery is what becomes of a cluster that is rebuilt from one data directory.
type Recovery struct {
	*controller.Recovery
	Survivor catalog.BrokerID
	// Unsynced means that the directory may lack the last writes that it had taken.
	Unsynced bool
}

// Recover says what it would mean to make the stopped broker of a data directory its cluster's
// only voter, and with execute does so.
func Recover(dataDir string, execute bool) (*Recovery, error) {
	id, err := disk.Owner(disk.OS, dataDir)
	if err != nil {
		return nil, err
	}
	directory, err := disk.OpenDirectory(disk.OS, dataDir, id, disk.BootIDOf(disk.OS, dataDir, disk.BootID()))
	if err != nil {
		return nil, err
	}
	recovery := &Recovery{Survivor: catalog.BrokerID(id), Unsynced: directory.MayHaveLostData()}
	recovery.Recovery, err = controller.Recover(directory, execute)
	return recovery, errors.Join(err, directory.Close(directory.WasClean()))
}
