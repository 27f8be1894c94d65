package main

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/adminapi"
)

// newWriteOffCommand takes the node as an argument, which no stray variable can supply.
func newWriteOffCommand(p *process) *cobra.Command {
	var f adminFlags
	cmd := &cobra.Command{
		Use:   "write-off NODE",
		Short: "Have erasures stop waiting for an absent broker's disk",
		Long: `An absent broker blocks the erasures of each partition that it had, since its disk
may still hold the records. If that disk is gone for good, write it off: all erasures,
now and later, stop waiting for it and name it on their receipts. No record is given up.`,
		Example: "  firn write-off 2",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError(cmd, errors.New("name the broker by its node id"))
			}
			node, err := strconv.ParseUint(args[0], 10, 31)
			if err != nil {
				return fmt.Errorf("the node is %q; a node id is a number from 0 up", args[0])
			}
			call := adminCall{method: http.MethodPost, path: adminapi.WriteOffPath(int32(node)), patience: adminPatience}
			if err := f.call(cmd.Context(), call, &struct{}{}); err != nil {
				return err
			}
			fmt.Fprintf(p.stdout, "Erasures no longer wait for the absent disk of node %d. If it still exists, destroy it, or start the broker on it.\n", node)
			return nil
		},
	}
	f.registerPort(cmd, p)
	return cmd
}
