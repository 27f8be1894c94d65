package franzgo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// seeds is the helper of franz-go's tests that reads KGO_SEEDS.
const seeds = "getSeedBrokers"

// brokerTests returns the tests of franz-go that reach the broker, through any
// chain of helpers. Its others say nothing of Firn, and dial addresses of their own.
func brokerTests(t *testing.T) (tests []string) {
	users := usersOfNames(t)
	reached := []string{seeds}
	for i := 0; i < len(reached); i++ {
		for _, user := range users[reached[i]] {
			if !slices.Contains(reached, user) {
				reached = append(reached, user)
			}
		}
	}
	tests = slices.DeleteFunc(reached, func(name string) bool { return !strings.HasPrefix(name, "Test") })
	if len(tests) == 0 {
		t.Fatalf("no test of franz-go's uses %s", seeds)
	}
	return tests
}

// usersOfNames returns, for each name in franz-go's test files, the functions that mention it.
func usersOfNames(t *testing.T) map[string][]string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", kgoPackage).Output()
	if err != nil {
		t.Fatalf("find %s: %v", kgoPackage, err)
	}
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "*_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	users := map[string][]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil {
				for node := range ast.Preorder(f.Body) {
					if name, ok := node.(*ast.Ident); ok {
						users[name.Name] = append(users[name.Name], f.Name.Name)
					}
				}
			}
		}
	}
	return users
}
