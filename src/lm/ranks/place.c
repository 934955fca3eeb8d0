#include "place.h"

#include "abi.h"
#include "agree.h"
#include "card.h"
#include "hash.h"

#include <sm86train/admission.h>

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_BOUND_TO_CORES = 2, /* ranks; mpirun binds more than that to whole sockets */
    NAME_BYTES = 256
};

/* What --bind-to, --map-by, --cpu-set and --rankfile become. */
static const char *const binding_variables[] = {"OMPI_MCA_hwloc_base_binding_policy",
                                                "OMPI_MCA_rmaps_base_mapping_policy",
                                                "OMPI_MCA_hwloc_base_cpu_set",
                                                "OMPI_MCA_hwloc_base_cpu_list",
                                                "OMPI_MCA_orte_rankfile",
                                                "OMPI_MCA_rmaps_rank_file_path"};

void lm_place_unbind(void)
{
    const char *size = lm_environment("OMPI_COMM_WORLD_SIZE");
    bool is_by_default = size && strtol(size, NULL, 10) <= MOST_BOUND_TO_CORES &&
                         lm_environment("OMPI_MCA_orte_bound_at_launch");
    for (size_t at = 0; at < COUNT_OF(binding_variables); at++)
        is_by_default &= !lm_environment(binding_variables[at]);
    cpu_set_t launchers;
    if (is_by_default && sched_getaffinity(getppid(), sizeof launchers, &launchers) == 0)
        sched_setaffinity(0, sizeof launchers, &launchers);
}

/* None, if they cannot be told. */
static cpu_set_t own_cores(void)
{
    cpu_set_t cores = {0};
    sched_getaffinity(0, sizeof cores, &cores);
    return cores;
}

struct seat {
    uint64_t host, cores;
};

static void count_seats(struct lm_place *place, const struct lm_team *team,
                        const struct seat *seats)
{
    const struct seat *own = &seats[team->rank];
    *place = (struct lm_place){.host = own->host};
    for (const struct seat *seat = seats; seat < seats + team->size; seat++) {
        const struct seat *first_on_host = seats;
        while (first_on_host->host != seat->host)
            first_on_host++;
        place->hosts += first_on_host == seat;
        if (seat->host != own->host)
            continue;
        place->host_rank += seat < own;
        place->host_size++;
        place->core_sharers += seat->cores == own->cores;
    }
}

sm86t_status lm_place_find(struct lm_place *place, struct lm_team *team)
{
    char host[NAME_BYTES] = "";
    gethostname(host, sizeof host - 1);
    cpu_set_t cores = own_cores();
    struct seat own = {lm_hash_bytes(0, host, strlen(host)),
                       lm_hash_bytes(0, &cores, sizeof cores)};
    struct seat *seats;
    sm86t_status status = lm_team_collect(team, &seats, &own, sizeof own);
    if (status == SM86T_OK)
        count_seats(place, team, seats);
    free(seats);
    return status;
}

static sm86t_status share_cores(const struct lm_place *place, uint32_t *threads)
{
    sm86t_device *cpu;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    LM_TRY(sm86t_device_open(&cpu, "cpu", NULL));
    sm86t_status status = sm86t_device_describe(cpu, &info);
    int usable = status == SM86T_OK ? (int)info.target->threads : 1;
    sm86t_device_free(cpu);
    /* Fewer than its cores means a quota, which the whole host's ranks are under together. */
    cpu_set_t cores = own_cores();
    int share = usable / (usable < CPU_COUNT(&cores) ? place->host_size : place->core_sharers);
    *threads = share ? share : 1;
    return status;
}

/* A launcher such as Slurm may show each rank only the card that is its own. */
static sm86t_status choose_card(const struct lm_place *place, uint32_t cards, char name[NAME_BYTES])
{
    bool is_given = cards == 1 && lm_environment("CUDA_VISIBLE_DEVICES");
    LM_REQUIRE(is_given || place->host_size <= (int)cards,
               "this host has %d ranks but %u GPU%s: start one rank for each, or set device=cpu",
               place->host_size, cards, cards == 1 ? "" : "s");
    snprintf(name, NAME_BYTES, "cuda:%d", is_given ? 0 : place->host_rank);
    return SM86T_OK;
}

sm86t_status lm_place_open_device(const struct lm_place *place, sm86t_device **out,
                                  const char *name, uint32_t threads)
{
    sm86t_device_options options = {sizeof options, .threads = threads};
    if (place->host_size <= 1)
        return sm86t_device_open(out, name, &options);
    if (!name || strcmp(name, "auto") == 0)
        name = lm_environment("SM86TRAIN_DEVICE");
    bool takes_any_card = !name || strcmp(name, "auto") == 0 || strcmp(name, "cuda") == 0;
    uint32_t cards = 0;
    char card[NAME_BYTES];
    if (takes_any_card && sm86t_gpu_count(&cards) == SM86T_OK && cards) {
        LM_TRY(choose_card(place, cards, card));
        name = card;
    }
    if (!threads)
        LM_TRY(share_cores(place, &options.threads));
    return sm86t_device_open(out, name, &options);
}

sm86t_status lm_place_check_cards(const struct lm_place *place, struct lm_team *team,
                                  const sm86t_device_info *device)
{
    uint64_t own = place->host;
    bool is_known = lm_card_hash(device, &own);
    uint64_t *cards;
    sm86t_status status = lm_team_collect(team, &cards, &own, sizeof own);
    int first = 0;
    while (status == SM86T_OK && cards[first] != own)
        first++;
    free(cards);
    LM_TRY(status);
    if (is_known && first != team->rank)
        status = lm_fail(SM86T_ERROR_INVALID,
                         "it has %s, as rank %d does, and each needs its own: set device=cuda, "
                         "and show each host's ranks as many GPUs",
                         device->name, first);
    return lm_agree(team, status);
}
