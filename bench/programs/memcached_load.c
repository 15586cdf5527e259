/* Usage: memcached_load SOCKET COMMAND...
 * Starts a command that serves memcached's protocol on the socket, loads it, and shuts it down. */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CLIENTS = 4, BATCHES = 1000, BATCH = 20, KEYS = 10000, GETS_PER_SET = 4 };

static struct sockaddr_un address = {AF_UNIX};
static pid_t server;

static int connect_to_server(void) {
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    while (connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        if (waitpid(server, NULL, WNOHANG) != 0)
            errx(1, "the server has ended");
        usleep(1000);
    }
    return fd;
}

/* Each batch ends with a request that does nothing, whose answer ends the batch's. */
static void *ask(void *seed) {
    int fd = connect_to_server();
    FILE *requests = fdopen(fd, "w"), *answers = fdopen(dup(fd), "r");
    uint32_t state = (uint32_t)(uintptr_t)seed;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < BATCH; i++) {
            uint32_t key = ((state = state * 1664525 + 1013904223) >> 8) % KEYS;
            if (i % (GETS_PER_SET + 1))
                fprintf(requests, "get key%u\r\n", key);
            else
                fprintf(requests, "set key%u 0 0 100\r\n%0100u\r\n", key, state);
        }
        fputs("mn\r\n", requests);
        fflush(requests);
        for (char line[256] = ""; strcmp(line, "MN\r\n") != 0;)
            if (!fgets(line, sizeof line, answers))
                errx(1, "the server has hung up");
    }
    fclose(requests);
    fclose(answers);
    return NULL;
}

int main(int count, char **words) {
    if (count < 3 || posix_spawnp(&server, words[2], NULL, NULL, words + 2, environ) != 0)
        errx(2, "cannot start the server");
    snprintf(address.sun_path, sizeof address.sun_path, "%s", words[1]);
    pthread_t clients[CLIENTS];
    for (uintptr_t i = 0; i < CLIENTS; i++)
        pthread_create(&clients[i], NULL, ask, (void *)i);
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(clients[i], NULL);
    dprintf(connect_to_server(), "shutdown\r\n");
    int status;
    return waitpid(server, &status, 0) != server || status != 0;
}
