package credential

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const secret = "hunter2"

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), secret)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// refused wants an error that says why, and quotes no secret.
func refused(t *testing.T, input string, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) || strings.Contains(err.Error(), secret) {
		t.Errorf("%s: got %v, want an error with %q and no secret", input, err, why)
	}
}

func TestAPasswordIsReadAsEditorsSaveIt(t *testing.T) {
	const want = `pass wörd="\#`
	for _, text := range []string{want, want + "\n", want + "\r\n", want + "\r", "\ufeff" + want + "\r\n", "\n  " + want + " \t\n\n"} {
		if got, err := ReadPassword(write(t, text)); got != want || err != nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestAFileThatIsNotOnePasswordIsRefusedWithoutItsTextOrPath(t *testing.T) {
	for name, c := range map[string]struct{ path, why string }{
		"empty":        {write(t, ""), "empty"},
		"only a mark":  {write(t, "\ufeff\r\n"), "empty"},
		"two lines":    {write(t, "alice\n"+secret+"\n"), "one line"},
		"two CR lines": {write(t, "alice\r"+secret), "one line"},
		"UTF-16":       {write(t, "\xff\xfeh\x00i\x00"), "UTF-8"},
		"huge":         {write(t, strings.Repeat("x", maxFileBytes+1)), "more than 4 MiB"},
		"missing":      {filepath.Join(t.TempDir(), secret), "no such file"},
		"a directory":  {filepath.Dir(write(t, secret)), "is a directory"},
	} {
		_, err := ReadPassword(c.path)
		refused(t, name, err, c.why)
	}
}
