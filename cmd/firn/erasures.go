package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
)

func newErasuresCommand(p *process) *cobra.Command {
	var (
		f     waitFlags
		limit int
	)
	cmd := &cobra.Command{
		Use:   "erasures [ID]",
		Short: "List erasures, or show the receipt of one",
		Long: `List the latest erasures and all that are not done, newest first. With an ID, show
its receipt: cut-offs, matches, and what blocks it. A receipt holds no key.`,
		Example: "  firn erasures\n  firn erasures 20260101-120000-000-5f3a9c1e --wait",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := f.check(cmd); {
			case err != nil:
				return err
			case len(args) > 0 && !erasure.IsID(args[0]): // it may be a key, which no URL should hold
				return errors.New("that is not an erasure's ID; 'firn erasures' lists them")
			case len(args) > 0:
				return showErasure(cmd.Context(), &f, args[0], p)
			case f.wait && !fromVariable(cmd.Flags().Lookup("wait")):
				return usageError(cmd, errors.New("--wait needs an erasure's ID"))
			}
			return listErasures(cmd.Context(), &f.adminFlags, limit, p)
		},
	}
	cmd.Flags().IntVar(&limit, "limit", adminapi.DefaultErasures, "list the latest `N`")
	f.register(cmd, p)
	return cmd
}

func showErasure(ctx context.Context, f *waitFlags, id string, p *process) error {
	receipt, err := f.receipt(ctx, id)
	if err == nil && f.wait {
		receipt, err = f.await(ctx, receipt, p.stderr)
	}
	if err != nil {
		return err
	}
	if err := (receiptView{Receipt: receipt}).show(p, f.asJSON); err != nil || !f.wait {
		return err
	}
	return verdict(receipt)
}

func listErasures(ctx context.Context, f *adminFlags, limit int, p *process) error {
	var list adminapi.Erasures
	call := adminCall{method: http.MethodGet, path: fmt.Sprint(adminapi.ErasuresPath, "?limit=", limit), patience: adminPatience}
	if err := f.call(ctx, call, &list); err != nil {
		return err
	}
	if f.asJSON {
		return printJSON(p.stdout, list)
	}
	t := newTable(p.stdout)
	t.row("ID", "STATE", "REQUESTED", "BY", "DONE", "TOPICS", "KEYS", "MATCHES", "NOTES")
	for _, r := range list.Erasures {
		var notes []string
		for _, b := range blockersOf(r) {
			notes = append(notes, b.Kind)
		}
		notes = slices.Compact(slices.Sorted(slices.Values(notes)))
		if n := len(unmatched(r)); n > 0 {
			notes = append(notes, fmt.Sprintf("%d matched nothing", n))
		}
		t.row(r.ID, r.State, moment(r.RequestedAt), printable(r.RequestedBy), moment(r.DoneAt), strings.Join(topicsOf(r), ","), len(r.Matches), totalMatches(r), strings.Join(notes, ", "))
	}
	return t.Flush()
}
