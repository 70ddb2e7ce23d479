package console

import (
	"fmt"
	"html/template"
)

const ring = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0"

// icons are strokes on a grid of 24.
var icons = map[string]string{
	"experiments": "M8.5 3h7M10 3v6.5L4.7 18.6A1.6 1.6 0 0 0 6.1 21h11.8a1.6 1.6 0 0 0 1.4-2.4L14 9.5V3M7 15h10",
	"metrics":     "M4 4v16h16M8 15l3.5-4.5 3 2.5L19.5 7",
	"audiences":   "M5.5 8a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M3 20c0-3.3 2.5-5.2 6-5.2s6 1.9 6 5.2M16 4.8a3.4 3.4 0 0 1 0 6.4M18 15.3c1.9.8 3 2.4 3 4.7",
	"flags":       "M8 6.5h8a5.5 5.5 0 0 1 0 11H8a5.5 5.5 0 0 1 0-11M14 12a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
	"explore":     "M5 20v-7M10 20V5M15 20V9M20 20v-5",
	"feed":        "M3 12h4l2.5-7 5 14 2.5-7h4",
	"users":       "M8 8a4 4 0 1 0 8 0a4 4 0 1 0-8 0M5 21c0-3.8 3-6 7-6s7 2.2 7 6",
	"pipeline":    "M3 9.5h5v5H3zM16 4h5v5h-5zM16 15h5v5h-5zM8 12h4M16 6.5h-4v11h4",
	"keys":        "M3 15a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0M11 12l9-8M16.5 7.2l3 3",
	"start":       ring + "M10 8.5l5.5 3.5-5.5 3.5z",
	"info":        ring + "M12 11v5.5M12 7.7v.1",
	"clock":       ring + "M12 7v5l3.5 2",
	"warning":     "M12 3.5L2.5 20h19zM12 10v4.5M12 17.2v.1",
	"check":       "M5 12.5l4.5 4.5L19 7.5",
	"close":       "M6 6l12 12M18 6L6 18",
	"plus":        "M12 5v14M5 12h14",
	"up":          "M12 19V5M6 11l6-6 6 6",
	"down":        "M12 5v14M6 13l6 6 6-6",
	"level":       "M5 9.5h14M5 14.5h14",
	"mixed":       "M8 19V5M4 9l4-4 4 4M16 5v14M12 15l4 4 4-4",
	"play":        "M7 5l12 7-12 7z",
	"pause":       "M8.5 5v14M15.5 5v14",
	"stop":        "M6 6h12v12H6z",
	"flag":        "M5 21V4h14l-3 4.5 3 4.5H5",
	"ramp":        "M3 19h6v-5h6V9h6V4",
	"pencil":      "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
	"search":      "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.3 15.3L20 20",
	"download":    "M12 4v11M7.5 10.5L12 15l4.5-4.5M4 20h16",
	"upload":      "M12 15V4M7.5 8.5L12 4l4.5 4.5M4 20h16",
	"more":        "M7 10l5 5 5-5",
	"menu":        "M4 7h16M4 12h16M4 17h16",
	"leave":       "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
	"copy":        "M9 9h11v11H9zM15 5.5V4H4v11h1.5",
}

func icon(name string) (template.HTML, error) {
	if icons[name] == "" {
		return "", fmt.Errorf("there is no icon %q", name)
	}
	return template.HTML(`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d="` + icons[name] + `"/></svg>`), nil
}
