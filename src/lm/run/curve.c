/* Draws a log's losses as SVG. Places are whole tenths of a pixel, so no locale can spoil them. */
#include "log.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

enum {
    WIDTH = 8000,
    HEIGHT = 4500,
    LEFT = 700,
    RIGHT = WIDTH - 400,
    TOP = 500,
    BOTTOM = HEIGHT - 600,
    GAP = 100,
    FONT = 130,
    LEGEND_SPACING = 1200,
    MOST_TICKS = 8,
    MOST_POINTS = 700, /* more are averaged with their neighbours */
    MOST_DOTS = 50
};

static const struct {
    const char *name;
    const char *colour;
} styles[LM_SERIES] = {{"training", "#1f6fb4"}, {"validation", "#d9620f"}};

/* From `first` ticks to `last` ticks. */
struct axis {
    double tick, first, last;
};

struct chart {
    struct lm_output output;
    struct axis steps, loss;
};

__attribute__((format(printf, 2, 3))) static void put(struct chart *chart, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    lm_output_write(&chart->output, text, strlen(text));
}

/* Ticks are 1, 2 or 5 times a power of ten. */
static struct axis axis_over(double least, double most, double least_tick)
{
    double rough = fmax((most - least) / MOST_TICKS, least_tick);
    double power = pow(10, floor(log10(rough)));
    double digit = rough / power;
    struct axis axis = {power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10)};
    axis.first = floor(least / axis.tick);
    axis.last = fmax(ceil(most / axis.tick), axis.first + 1);
    return axis;
}

static int place(struct axis axis, double value, int from, int to)
{
    return from +
           (int)lround((to - from) * (value / axis.tick - axis.first) / (axis.last - axis.first));
}

static struct axis loss_axis(const struct lm_log *log)
{
    double least = INFINITY;
    double most = -INFINITY;
    for (int series = 0; series < LM_SERIES; series++) {
        size_t count;
        const struct lm_point *points = lm_log_points(log, series, &count);
        for (size_t at = 0; at < count; at++) {
            least = fmin(least, points[at].loss);
            most = fmax(most, points[at].loss);
        }
    }
    return least <= most ? axis_over(least, most, 1e-4 * fmax(fabs(most), 1)) : axis_over(0, 1, 1);
}

static void draw_axes(struct chart *chart)
{
    for (int tick = 0; tick <= chart->loss.last - chart->loss.first; tick++) {
        double loss = (chart->loss.first + tick) * chart->loss.tick;
        int y = place(chart->loss, loss, BOTTOM, TOP);
        put(chart, "<path d=\"M%d %dH%d\" stroke=\"#ddd\" stroke-width=\"10\"/>\n", LEFT, y, RIGHT);
        put(chart, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%g</text>\n", LEFT - GAP,
            y + FONT / 3, loss);
    }
    for (int tick = 0; tick <= chart->steps.last; tick++) {
        double step = tick * chart->steps.tick;
        put(chart, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%.0f</text>\n",
            place(chart->steps, step, LEFT, RIGHT), BOTTOM + GAP + FONT, step);
    }
    put(chart, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n", (LEFT + RIGHT) / 2,
        HEIGHT - GAP);
    put(chart, "<text x=\"%d\" y=\"%d\">loss, in nats a token</text>\n", LEFT, TOP / 2);
}

static void draw_series(struct chart *chart, const struct lm_log *log, enum lm_series series)
{
    size_t count;
    const struct lm_point *points = lm_log_points(log, series, &count);
    if (count == 0)
        return;
    const char *colour = styles[series].colour;
    put(chart, "<text x=\"%d\" y=\"%d\" fill=\"%s\">%s</text>\n",
        RIGHT - (LM_SERIES - series) * LEGEND_SPACING, TOP / 2, colour, styles[series].name);
    put(chart, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"16\" points=\"", colour);
    size_t group = (count + MOST_POINTS - 1) / MOST_POINTS;
    for (size_t first = 0; first < count; first += group) {
        size_t members = count - first < group ? count - first : group;
        double step = 0;
        double loss = 0;
        for (size_t at = first; at < first + members; at++) {
            step += (double)points[at].step / (double)members;
            loss += points[at].loss / (double)members;
        }
        put(chart, "%d,%d ", place(chart->steps, step, LEFT, RIGHT),
            place(chart->loss, loss, BOTTOM, TOP));
    }
    put(chart, "\"/>\n");
    for (size_t at = 0; count <= MOST_DOTS && at < count; at++)
        put(chart, "<circle cx=\"%d\" cy=\"%d\" r=\"28\" fill=\"%s\"/>\n",
            place(chart->steps, (double)points[at].step, LEFT, RIGHT),
            place(chart->loss, points[at].loss, BOTTOM, TOP), colour);
}

sm86t_status lm_curve_write(const struct lm_log *log, const char *folder, int64_t steps)
{
    struct chart chart = {.steps = axis_over(0, (double)steps, 1), .loss = loss_axis(log)};
    LM_TRY(lm_output_open(&chart.output, folder, LM_CURVE_FILE));
    put(&chart,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d "
        "%d\" font-family=\"sans-serif\" font-size=\"%d\">\n",
        WIDTH / 10, HEIGHT / 10, WIDTH, HEIGHT, FONT);
    put(&chart, "<rect width=\"%d\" height=\"%d\" fill=\"white\"/>\n", WIDTH, HEIGHT);
    draw_axes(&chart);
    for (int series = 0; series < LM_SERIES; series++)
        draw_series(&chart, log, series);
    put(&chart, "</svg>\n");
    return lm_outputs_finish(&chart.output, 1, SM86T_OK);
}
