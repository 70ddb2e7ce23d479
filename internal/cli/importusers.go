package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/schemas"
)

// usersFlags adds the flags of the imports whose rows are about users.
func usersFlags(flags *pflag.FlagSet, u *importer.Users) {
	flags.BoolVar(&u.Profiles, "profiles", false, "set the other columns as attributes of each row's user")
	flags.StringVar(&u.Audience, "audience", "", "replace the audience `NAME` with the rows' users")
	flags.StringVar(&u.IDType, "id-type", "", "the `TYPE` of an audience's ids: user_id (the default), email, phone, advertising_id or alias")
	flags.Func("expires", "`WHEN` the audience expires: a time, or a duration such as 30d", func(text string) error {
		u.Expires = schemas.Instant(text)
		if life, err := schemas.Duration(text).Parse(); err == nil && life > 0 {
			u.Expires = schemas.InstantOf(time.Now().Add(life).Truncate(time.Second))
		}
		return nil
	})
	flags.BoolVar(&u.Links, "links", false, "link the columns email, phone, advertising_id and alias to each row's user")
}

func importUsers(command *cobra.Command, path string, o importer.Options, u importer.Users) error {
	if err := u.Check(&o); err != nil {
		return err
	}
	var r *importer.UsersReport
	if err := readFile(command, path, &o, func(file importer.File) (_ *importer.Report, err error) {
		r, err = importer.RunUsers(command.Context(), connect(), file, o, u)
		return &r.Report, err
	}); err != nil {
		return err
	}
	out, kind := command.OutOrStdout(), "the audience "+render.Text(u.Audience)
	if u.Profiles {
		kind = "profiles, with " + someOf(r.Properties)
	} else if u.Links {
		kind = "links from " + someOf(r.Properties)
	}
	printRows(out, &r.Report, &o, kind)
	if u.Audience != "" && !o.DryRun {
		fmt.Fprintf(out, "Matched %s of %s (%.1f%%). The audience has %s.\n",
			render.Count(r.Matched), render.Counted(r.Rows, "id"), 100*float64(r.Matched)/float64(r.Rows), render.Counted(r.Size, "user"))
	}
	return nil
}
