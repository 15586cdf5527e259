/* The numbers of system calls, with those of Linux's interface that are newer than Debian 12's headers. */
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    SYSCALL_cachestat = 451,
    SYSCALL_fchmodat2,
    SYSCALL_map_shadow_stack,
    SYSCALL_futex_wake,
    SYSCALL_futex_wait,
    SYSCALL_futex_requeue,
    SYSCALL_statmount,
    SYSCALL_listmount,
    SYSCALL_lsm_get_self_attr,
    SYSCALL_lsm_set_self_attr,
    SYSCALL_lsm_list_modules,
    SYSCALL_mseal,
    SYSCALL_setxattrat,
    SYSCALL_getxattrat,
    SYSCALL_listxattrat,
    SYSCALL_removexattrat,
    SYSCALL_open_tree_attr,
    SYSCALL_file_getattr,
    SYSCALL_file_setattr,
};

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif
