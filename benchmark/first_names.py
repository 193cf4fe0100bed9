"""The names of the first release's components, which no plug-in can have taken.

Any other name may be an older plug-in's, so a new component is never added here.
"""

_NAMES = {
    "method": """ada_gvae alpha_beta_vae annealed_vae beta_stcvae beta_tc_vae beta_vae dip_vae_i
        dip_vae_ii factor_vae hfvae infogan qlae rtc_vae""",
    "prior": "anisotropic mixture normal sparse student_t",
    "architecture": "cheng dcgan identity infogan locatello mathieu mlp",
    "dataset": """cars3d celeba color_dsprites dsprites fashion_mnist gaussian mnist mpi3d_real
        mpi3d_realistic mpi3d_toy noisy_dsprites pinwheel scream scream_dsprites shapes3d smallnorb
        sprites""",
    "metric": """active_latents beta_vae_score beta_vae_score_table dci downstream_logistic
        downstream_trees elbo explicitness factor_disintegration factor_vae_score
        factor_vae_score_table gaussian_tc gaussian_tc_active hoyer_sparsity infomec irs mig
        mig_chen mig_groups mmd modularity monte_carlo_tc mutual_information
        mutual_information_active omniscient_latents sap sap_continuous tc_decomposition
        tc_estimates udr wasserstein_correlation""",
    "encoder": "huggingface pixel_pca random_network true_factors",  # they came with this kind
}
FIRST_NAMES = {kind: frozenset(names.split()) for kind, names in _NAMES.items()}
