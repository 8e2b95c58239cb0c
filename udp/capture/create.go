package capture

import "os"

// Create creates or empties a file that only its owner can read, as befits
// other people's traffic. A pipe or a device is opened as it is.
func Create(path string) (*os.File, error) {
	const private = 0o600
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, private)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		// A file that was already there has kept its mode. Some file systems
		// have none to change.
		_ = file.Chmod(private)
	}
	return file, nil
}
