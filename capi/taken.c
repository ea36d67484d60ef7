// Set by the front that has loaded this core: see front/image.c.
int tutti_is_taken;
