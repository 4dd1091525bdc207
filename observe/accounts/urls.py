from django.contrib.auth.views import LogoutView
from django.urls import path
from django.views.generic import RedirectView

from observe.accounts.views import entry, profile, tokens, users

urlpatterns = [
    path("login/", entry.Login.as_view(), name="login"),
    path("login/forgotten/", entry.forgotten, name="forgotten"),
    path("login/<slug:secret>/", entry.follow),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("settings/", RedirectView.as_view(pattern_name="profile")),
    path("settings/profile/", profile.profile, name="profile"),
    path("settings/password/", profile.password, name="password"),
    path("settings/users/", users.users, name="users"),
    path("settings/users/<int:user_id>/", users.change, name="change-user"),
    path("settings/users/<int:user_id>/reset/", users.reset, name="reset-user"),
    path("settings/users/invitations/<int:link_id>/withdraw/", users.withdraw, name="withdraw-invitation"),
    path("settings/tokens/", tokens.listing, name="tokens"),
    path("settings/tokens/<int:token_id>/revoke/", tokens.revoke, name="revoke-token"),
]
