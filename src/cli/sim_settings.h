/* The options of every command that simulates, and the run itself. */
#pragma once

#include "cli/input.h"
#include "output/cache/results.h"

#include <argp.h>

struct sim_settings {
    struct input input;
    struct simulation_options simulation;
    struct names_options names;
    const char **changes; /* stb_ds arrays: pairs of a geometry's name and value, */
    const char **also;    /* the other geometries' lists, */
    const char **padded;  /* and the objects of --what-if-padded */
};

/* A child parser, whose input is a zeroed sim_settings. It takes the FILE operand too. */
extern const struct argp sim_settings_parser;

/* Parses a command's arguments, or exits. The parser's first child is sim_settings_parser, and its input
 * begins with the sim_settings. */
void sim_parse_arguments(const struct argp *parser, int argc, char **argv, struct sim_settings *settings);

/* Reads the input to its end, or prints why not and exits. */
struct simulation *sim_simulate(struct sim_settings *settings, struct names *names);

/* Says so if an object that is to be padded is on no contended line. */
struct sim_result sim_conclude(const struct sim_settings *settings, struct simulation *simulation,
                               struct result_request wanted);

void sim_settings_free(struct sim_settings *settings);
