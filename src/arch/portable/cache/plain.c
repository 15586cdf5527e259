/* Without a JIT, the simulator takes every step from the interpreter. */
#include "analysis/cache/order/listing.h"
#include "analysis/cache/probes.h"
#include "analysis/cache/this_machine.h"

void attach_listing_backend(struct listing *listing) {
    listing->plugin.backend = NULL;
}

void attach_probe_backend(struct probes *probes) {
    probes->plugin.backend = NULL;
}

/* Linux does not describe them, so the generic ones stay. */
void read_tlbs(struct geometry *geometry) {
    (void)geometry;
}
