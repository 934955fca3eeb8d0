/* Prints the nanoseconds that a cached op call takes on the CPU device, with 4 x 16 tensors. */
#include <sm86train/sm86train.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROWS = 4,
    WIDTH = 16,
    CALLS = 500,
    SAMPLES = 360 /* short, so that some fit between the other work of a busy machine */
};

static sm86t_device *device;
static float values[4][WIDTH * WIDTH];
static const sm86t_tensor x = {sizeof x, SM86T_F32, values[0], .rank = 2, .shape = {ROWS, WIDTH}};
static const sm86t_tensor y = {sizeof y, SM86T_F32, values[1], .rank = 2, .shape = {ROWS, WIDTH}};
static const sm86t_tensor row = {sizeof row, SM86T_F32, values[2], .rank = 1, .shape = {WIDTH}};
static const sm86t_tensor square = {sizeof square, SM86T_F32, values[3], .rank = 2,
                                    .shape = {WIDTH, WIDTH}};

static sm86t_status silu(void)
{
    return sm86t_silu(device, &y, &x, NULL);
}

static sm86t_status rms_norm(void)
{
    return sm86t_rms_norm(device, &y, &x, &row, NULL, NULL);
}

static sm86t_status linear(void)
{
    return sm86t_linear(device, &y, &x, &square, &row, NULL);
}

static void check(sm86t_status status)
{
    if (status != SM86T_OK) {
        fprintf(stderr, "%s\n", sm86t_last_error());
        exit(EXIT_FAILURE);
    }
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void report(const char *name, sm86t_status (*call)(void))
{
    double best = INFINITY;
    for (int sample = 0; sample < SAMPLES; sample++) {
        double start = nanoseconds();
        for (int i = 0; i < CALLS; i++)
            check(call());
        best = fmin(best, (nanoseconds() - start) / CALLS);
    }
    printf("%s %.0f\n", name, best);
}

int main(void)
{
    for (size_t i = 0; i < sizeof values[0] / sizeof(float); i++)
        values[0][i] = values[2][i] = values[3][i] = sinf((float)i);
    check(sm86t_device_open(&device, "cpu", NULL));
    report("silu", silu);
    report("rms_norm", rms_norm);
    report("linear", linear);
    sm86t_device_free(device);
    return EXIT_SUCCESS;
}
