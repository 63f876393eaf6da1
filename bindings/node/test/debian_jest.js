// Debian's Jest asks Node where Debian's modules are, which only Debian's own Node can say.
const variables = { ...process.config.variables, node_prefix: '', node_relative_path: process.env.NODE_PATH };
Object.defineProperty(process, 'config', { value: { ...process.config, variables } });
