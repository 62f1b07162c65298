/* Simulated cards, which all processes share through the folder that SIMULATED_CARDS names.
 * tests/support/simulated_cards.py writes that folder, and says what each figure means. */
#include <stdbool.h>
#include <stddef.h>

enum { MOST_CARDS = 16 };

typedef struct {
    char name[96];
    unsigned pci_bus;
    int major, minor, multiprocessors, bus_bits, clock_mhz, has_kernels, spills;
    size_t total, used_by_others, taken_during_load, withheld;
} Card;

typedef struct { int pid; size_t bytes; } Holder;

/* Cards are known by their line in the file. It is read anew each time, so a test may change it. */
int read_cards(Card cards[MOST_CARDS]);
Card card_at(int line);
/* Returns how many there are. */
int lines_in_pci_order(int lines[MOST_CARDS]);

int holders_of(int line, Holder *holders, int most);
size_t free_bytes(int line);
bool take(int line, size_t bytes);
void give_back(int line, size_t bytes);
