/* Ends this process as another one ended. */
#pragma once

_Noreturn void die_by_signal(int number);
_Noreturn void exit_like(int wait_status); /* with its status, or by the same signal */
