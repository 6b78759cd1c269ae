// Command conditions is a lint: it lists each if and switch, in the Go files that
// it is given, that assigns to a variable or makes a call before its condition.
// Declaring a variable there, as in "if err := f(); err != nil", is allowed.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
)

func main() {
	files, code := token.NewFileSet(), 0
	for _, path := range os.Args[1:] {
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			fmt.Println(err)
			os.Exit(2)
		}
		for node := range ast.Preorder(file) {
			if hidesAnEffect(node) {
				fmt.Printf("%s: move this statement out of the condition\n", files.Position(node.Pos()))
				code = 1
			}
		}
	}
	os.Exit(code)
}

func hidesAnEffect(node ast.Node) bool {
	var first ast.Stmt
	switch statement := node.(type) {
	case *ast.IfStmt:
		first = statement.Init
	case *ast.SwitchStmt:
		first = statement.Init
	}
	assignment, ok := first.(*ast.AssignStmt)
	return first != nil && (!ok || assignment.Tok != token.DEFINE)
}
