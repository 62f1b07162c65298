#include "cards.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_HOLDERS = 64 };
static const size_t MIB = 1 << 20;

/* The content of this process's file. Its lock on that file shows that it still lives. */
typedef struct { size_t now[MOST_CARDS], peak[MOST_CARDS]; } Use;
static Use own;
static int own_file = -1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const char *path_of(const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", getenv("SIMULATED_CARDS"), name);
    return path;
}

int read_cards(Card cards[MOST_CARDS]) {
    char path[PATH_MAX];
    FILE *file = fopen(path_of("cards", path), "r");
    int count = 0;
    for (Card *c = cards; file && count < MOST_CARDS; c++, count++)
        if (fscanf(file, "%u %d.%d %d %d %d %d %d %zu %zu %zu %zu %95[^\n]", &c->pci_bus, &c->major,
                   &c->minor, &c->multiprocessors, &c->bus_bits, &c->clock_mhz, &c->has_kernels,
                   &c->spills, &c->total, &c->used_by_others, &c->taken_during_load, &c->withheld,
                   c->name) != 13)
            break;
    if (file) fclose(file);
    return count;
}

Card card_at(int line) {
    Card cards[MOST_CARDS];
    read_cards(cards);
    return cards[line];
}

int lines_in_pci_order(int lines[MOST_CARDS]) {
    Card cards[MOST_CARDS];
    int count = read_cards(cards);
    for (int line = 0; line < count; line++) {
        int before = 0;
        for (int other = 0; other < count; other++)
            before += cards[other].pci_bus < cards[line].pci_bus;
        lines[before] = line;
    }
    return count;
}

int holders_of(int line, Holder *holders, int most) {
    char pattern[PATH_MAX];
    glob_t found;
    int count = 0;
    if (glob(path_of("use.*", pattern), 0, NULL, &found)) return 0;
    for (size_t index = 0; index < found.gl_pathc && count < most; index++) {
        const char *path = found.gl_pathv[index], *dot = path;
        for (const char *c = path; *c; c++)
            if (*c == '.') dot = c;
        int file = open(path, O_RDONLY);
        Use use;
        bool lives = flock(file, LOCK_SH | LOCK_NB) != 0;
        if (lives && read(file, &use, sizeof use) == sizeof use && use.now[line])
            holders[count++] = (Holder){atoi(dot + 1), use.now[line]};
        close(file);
    }
    globfree(&found);
    return count;
}

static size_t held_bytes(int line) {
    Holder holders[MOST_HOLDERS];
    size_t held = 0;
    for (int index = holders_of(line, holders, MOST_HOLDERS); index--;) held += holders[index].bytes;
    return held;
}

static size_t left_by_others(const Card *card) {
    char path[PATH_MAX];
    bool has_begun = !access(path_of("load-has-begun", path), F_OK);
    return card->total - card->used_by_others - (has_begun ? card->taken_during_load : 0);
}

size_t free_bytes(int line) {
    Card card = card_at(line);
    size_t left = left_by_others(&card), held = held_bytes(line), most = left - card.withheld;
    /* What has spilled takes nothing from the card. */
    return left - (held < most ? held : most);
}

static void publish(void) {
    char name[32], path[PATH_MAX];
    if (own_file < 0) {
        snprintf(name, sizeof name, "use.%d", getpid());
        own_file = open(path_of(name, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        flock(own_file, LOCK_EX);
    }
    if (pwrite(own_file, &own, sizeof own, 0) != sizeof own) abort();
}

bool take(int line, size_t bytes) {
    char path[PATH_MAX];
    /* Not for the few bytes with which a card is tried. */
    if (bytes > 16 * MIB) close(open(path_of("load-has-begun", path), O_WRONLY | O_CREAT, 0600));
    Card card = card_at(line);
    pthread_mutex_lock(&lock);
    bool fits = card.spills || held_bytes(line) + bytes + card.withheld <= left_by_others(&card);
    if (fits) {
        own.now[line] += bytes;
        if (own.now[line] > own.peak[line]) own.peak[line] = own.now[line];
        publish();
    }
    pthread_mutex_unlock(&lock);
    return fits;
}

void give_back(int line, size_t bytes) {
    pthread_mutex_lock(&lock);
    own.now[line] -= bytes;
    publish();
    pthread_mutex_unlock(&lock);
}
