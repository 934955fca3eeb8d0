/* The lock, the lists of handles, reports, and the emulator's own extensions. */
#include "emu/driver/driver.h"

#include "base/lock.h"
#include "base/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct driver emu;

static struct lock driver_lock = LOCK_INITIALIZER;

enum {
    MOST_WORDS = 3
};

static const struct {
    const char *variable;
    uint64_t otherwise;
    const char *words[MOST_WORDS]; /* for its values, if they have any */
} settings[SM86EMU_SETTING_COUNT] = {
    [SM86EMU_BLOCK_ORDER] = {"SM86EMU_BLOCK_ORDER", SM86EMU_ORDER_FORWARD},
    [SM86EMU_THREADS] = {"SM86EMU_THREADS", 0},
    [SM86EMU_INSTRUCTION_LIMIT] = {"SM86EMU_INSTRUCTION_LIMIT", UINT64_C(1) << 28},
    [SM86EMU_MEMORY_BYTES] = {"SM86EMU_MEMORY_BYTES", 0},
    [SM86EMU_ALLOW_EARLY_EXIT] = {"SM86EMU_ALLOW_EARLY_EXIT", 0},
    [SM86EMU_QUIET] = {"SM86EMU_QUIET", 0},
    [SM86EMU_PORTABLE] = {"SM86EMU_PORTABLE", 0},
    [SM86EMU_CAPABILITY] = {"SM86EMU_CAPABILITY", 86},
    [SM86EMU_DEVICES] = {"SM86EMU_DEVICES", 1},
    [SM86EMU_DRIVER_VERSION] = {"SM86EMU_DRIVER_VERSION", 13000},
    [SM86EMU_DRIVER_ERROR] = {"SM86EMU_DRIVER_ERROR", 0},
    [SM86EMU_REFUSE_CUBINS] = {"SM86EMU_REFUSE_CUBINS", 0},
    [SM86EMU_CARD] = {"SM86EMU_CARD", 0, {"rtx3090", "rtx3060", "a6000"}},
    [SM86EMU_RUN] = {"SM86EMU_RUN", 0, {"all", "count", "sample"}},
    [SM86EMU_REPORT] = {"SM86EMU_REPORT", 0, {"none", "launches", "instructions"}},
    [SM86EMU_ALLOW_UNWRITTEN] = {"SM86EMU_ALLOW_UNWRITTEN", 0},
};

const char *sm86emu_setting_word(enum sm86emu_setting setting, uint64_t value)
{
    bool is_known = (unsigned)setting < SM86EMU_SETTING_COUNT && value < MOST_WORDS;
    return is_known ? settings[setting].words[value] : NULL;
}

static void read_setting(enum sm86emu_setting setting, const char *text)
{
    const char *const *words = settings[setting].words;
    char *end;
    uint64_t value = strtoull(text, &end, 0);
    bool is_valid = !*end && *text != '-' && (!words[0] || value < MOST_WORDS);
    for (int i = 0; words[0] && !is_valid && i < MOST_WORDS; i++) {
        is_valid = strcasecmp(text, words[i]) == 0;
        value = i;
    }
    if (is_valid)
        emu.machine.settings[setting] = value;
    else if (words[0])
        driver_report("ignoring %s=%s, which is not %s, %s or %s", settings[setting].variable, text,
                      words[0], words[1], words[2]);
    else
        driver_report("ignoring %s=%s, which is not a whole number", settings[setting].variable,
                      text);
}

static void read_settings_once(void)
{
    static bool done;
    for (int i = 0; !done && i < SM86EMU_SETTING_COUNT; i++) {
        emu.machine.settings[i] = settings[i].otherwise;
        const char *text = system_environment(settings[i].variable);
        if (text)
            read_setting(i, text);
    }
    done = true;
}

CUresult driver_enter(enum driver_need need, const char *call)
{
    lock_acquire(&driver_lock);
    read_settings_once();
    if (call)
        TRY_DRIVER(injection_check(call));
    if (need == NEED_NOTHING)
        return CUDA_SUCCESS;
    if (emu.process != system_process_id())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (need == NEED_INIT)
        return CUDA_SUCCESS;
    CUcontext context = context_current();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!list_holds(emu.contexts, context))
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return context->sticky_error;
}

void driver_leave(const CUresult *entered)
{
    (void)entered;
    lock_release(&driver_lock);
}

void driver_report(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(emu.message, sizeof emu.message, format, values);
    va_end(values);
    if (!emu.machine.settings[SM86EMU_QUIET])
        fprintf(stderr, "sm86emu: %s\n", emu.message);
}

void list_add(struct link **list, struct link *item)
{
    item->next = *list;
    *list = item;
}

void list_remove(struct link **list, const struct link *item)
{
    while (*list != item)
        list = &(*list)->next;
    *list = item->next;
}

bool list_holds(const struct link *list, const void *item)
{
    while (list && list != item)
        list = list->next;
    return list != NULL;
}

void sm86emu_read_counters(sm86emu_counters *out)
{
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    if (out)
        *out = emu.machine.counters;
    driver_leave(&entered);
}

void sm86emu_reset_counters(void)
{
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    emu.machine.counters = (sm86emu_counters){0};
    driver_leave(&entered);
}

uint64_t sm86emu_set(enum sm86emu_setting setting, uint64_t value)
{
    if ((unsigned)setting >= SM86EMU_SETTING_COUNT)
        return 0;
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    uint64_t replaced = emu.machine.settings[setting];
    emu.machine.settings[setting] = value;
    driver_leave(&entered);
    return replaced;
}

const char *sm86emu_last_message(void)
{
    static _Thread_local char copy[sizeof emu.message];
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    memcpy(copy, emu.message, sizeof copy);
    driver_leave(&entered);
    return copy;
}

void sm86emu_clear_fault(void)
{
    CUresult entered = driver_enter(NEED_NOTHING, NULL);
    emu.message[0] = '\0';
    for (struct link *context = emu.contexts; context; context = context->next)
        ((CUcontext)context)->sticky_error = CUDA_SUCCESS;
    driver_leave(&entered);
}
